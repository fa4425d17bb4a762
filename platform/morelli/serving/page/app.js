// Which view the address asks for, and what is the same on all of them.

import { go, here, href } from "./address.js";
import { analyseView } from "./analyse.js";
import { ask, keepKey, NeedsKey } from "./api.js";
import { fill, h, problem } from "./dom.js";
import { mapView } from "./map.js";
import { searchView } from "./search.js";
import { workView } from "./work.js";

const VIEWS = { search: searchView, work: workView, analyse: analyseView, map: mapView };
const MOST_KEPT = 12;
const main = document.getElementById("view"), kept = new Map(); // by history entry, so Back finds a view as it was left
let site = null, view = null, turn = 0;

async function openSite() {
  const collections = (await ask("collections")).map(({ name }) => name);
  if (!here().has("collection") && collections.length > 1) {
    history.replaceState(history.state, "", href({ ...Object.fromEntries(here()), collection: collections[0] }));
  }
  const [models, { labels }] = await Promise.all([ask("models"), ask("labels")]);
  const hasPredictions = Object.keys(models.versions).some((name) => name !== "search");
  return { name: models.collection, collections, labels, hasPredictions, hasIndex: models.index !== null, hasHeatmaps: models.heatmaps };
}

function masthead(current) {
  const link = (name, label) => h("a", { href: href({ view: name === "search" ? null : name }), "aria-current": name === current && "page" }, label);
  const onchange = (event) => go(href({ collection: event.target.value }));
  fill(document.getElementById("masthead"),
    h("a.brand", { href: href() }, site.name),
    site.collections.length > 1 && h("select", { id: "collection", "aria-label": "Collection", onchange },
      site.collections.map((value) => h("option", { value, selected: value === site.name }, value))),
    h("nav", {}, link("search", "Collection"), (site.hasIndex || site.hasPredictions) && link("analyse", "Analyse"), site.hasIndex && link("map", "Map")));
}

function keyView(wasWrong) {
  const onsubmit = (event) => { event.preventDefault(); keepKey(event.target.elements.key.value); show(true); };
  const node = h("form.invitation", { onsubmit },
    h("h1", {}, "This collection needs a key"),
    wasWrong && problem(new Error("That is not the key.")),
    h("input", { name: "key", id: "key", type: "password", "aria-label": "The key", required: true }),
    h("button.button.main", {}, "Enter"));
  return { node, title: "Key" };
}

async function show(afterKey = false) {
  const mine = ++turn, focused = document.activeElement.id, name = Object.hasOwn(VIEWS, here().get("view")) ? here().get("view") : "search";
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  let next = kept.get(history.state.entry);
  try {
    if (!site || (here().get("collection") ?? site.name) !== site.name) site = await openSite();
    masthead(name);
    next ??= await VIEWS[name](site, history.state.file);
    kept.set(history.state.entry, next);
    if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  } catch (error) {
    next = error instanceof NeedsKey ? keyView(afterKey) : { node: problem(error), title: "Not found" };
  }
  if (mine !== turn) return;
  view = next;
  fill(main, view.node);
  document.title = `${view.title} · ${site?.name ?? "Morelli"}`;
  (document.getElementById("key") ?? (mine > 1 ? document.getElementById(focused) ?? main : null))?.focus({ preventScroll: true });
  scrollTo(0, view.scroll ?? 0);
}

history.scrollRestoration = "manual";
const remember = () => view && (view.scroll = scrollY);
addEventListener("leaving", remember);
addEventListener("arrived", () => show());
addEventListener("popstate", () => { remember(); show(); });
addEventListener("click", (event) => {
  const address = event.target.closest("a")?.getAttribute("href") ?? "";
  if (event.button || event.ctrlKey || event.metaKey || event.shiftKey || !/^(\/(\?|$)|#)/.test(address)) return;
  event.preventDefault();
  if (address.startsWith("#")) main.focus();
  else go(address);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  document.getElementById("q")?.focus();
});
addEventListener("dragover", (event) => { event.preventDefault(); document.body.classList.add("dropping"); });
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
for (const [type, source] of [["drop", "dataTransfer"], ["paste", "clipboardData"]]) {
  addEventListener(type, (event) => {
    document.body.classList.remove("dropping");
    const [file] = event[source].files;
    if (!file) return;
    event.preventDefault();
    (view.onFile || ((dropped) => go(href({ view: "analyse" }), dropped)))(file);
  });
}
show();
