import { go, here, href, parameterFor, workHref } from "./address.js";
import { ask, workPath } from "./api.js";
import { capital, count, filePicker, fill, h } from "./dom.js";
import { endlessGrid } from "./grid.js";

const MOST_TO_LIST = 60; // an attribute with more labels is typed, and completed

export function searchView(site, file) {
  const address = here(), q = address.get("q")?.trim(), like = address.get("like"), linked = address.get("linked");
  const where = Object.keys(site.labels).flatMap((name) => address.getAll(parameterFor(name)).map((value) => `${name}=${value}`));
  const filters = { where, since: address.get("since"), until: address.get("until") };
  const summary = h("div.summary", { role: "status" });

  const [page, heading] =
    file ? [(at) => ask("search/image", { ...filters, ...at }, file), [preview(file), `Works that look like ${file.name}`]]
    : q ? [(at) => ask("search", { q, ...filters, ...at }), `The best matches for “${q.slice(0, 120)}”`]
    : like ? [(at) => ask(workPath(like, "/similar"), { ...filters, ...at }), h("span", {}, "Works that look like ", h("a", { href: workHref(like) }, "this one"))]
    : [(at) => ask("works", { linked, mixed: true, ...filters, ...at }), linked && capital(linked.replace(":", ": "))];
  const describe = (answer) => fill(summary,
    h("h2", {}, heading, answer.total != null && h("span.total", {}, count(answer.total, "work"))),
    answer.notes.map((note) => h("p.note", {}, note)));

  const node = h("div", {},
    h("h1.unseen", {}, `Search ${site.name}`), form(site, address, file), summary, endlessGrid(page, describe));
  return { node, title: q ?? "The collection", onFile: site.hasIndex && ((dropped) => submit(node.querySelector("form"), dropped)) };
}

function preview(file) {
  return h("img.query", { src: URL.createObjectURL(file), alt: "", onerror: (event) => event.target.remove() });
}

// New words, or a new picture, take the place of the query that was there. The filters stay.
function submit(element, file, isNewQuery = true) {
  const values = Object.fromEntries(new FormData(element));
  const kept = isNewQuery || values.q ? {} : { like: here().get("like"), linked: here().get("linked") };
  go(href({ ...values, ...kept, ...(file && { q: null }) }), file);
}

function form(site, address, file) {
  const refilter = () => submit(element, element.elements.q?.value ? null : file, false);
  const year = (name, label) => h("label.year", {}, h("span", {}, label),
    h("input", { name, id: name, type: "number", value: address.get(name), placeholder: "year", onchange: refilter }));
  const isFiltered = [...address.keys()].some((name) => !["q", "collection"].includes(name));
  const element = h("form.search", { role: "search", onsubmit: (event) => { event.preventDefault(); document.activeElement.closest(".filters") ? refilter() : submit(element, null); } },
    site.hasIndex && h("div.ask", {},
      h("input", { name: "q", id: "q", type: "search", value: address.get("q"), maxlength: 5000, "aria-label": "Search", placeholder: "A subject, a title or a name" }),
      h("button.button.main", {}, "Search"),
      filePicker("By picture", (picked) => submit(element, picked))),
    h("details", { open: isFiltered || innerWidth > 700 }, h("summary", {}, "Filters"),
      h("div.filters", {},
        Object.entries(site.labels).map(([name, labels]) => filter(name, labels, address.get(parameterFor(name)), refilter)),
        year("since", "From"), year("until", "To"),
        (isFiltered || file || address.get("q")) && h("a.clear", { href: href() }, "Clear"))));
  return element;
}

function filter(attribute, labels, chosen, onchange) {
  const name = parameterFor(attribute), id = `filter-${attribute}`;
  const names = [...new Set([...Object.keys(labels), ...(chosen ? [chosen] : [])])].sort((a, b) => a.localeCompare(b));
  const control = names.length <= MOST_TO_LIST
    ? h("select", { name, id, onchange }, h("option", { value: "" }, "Any"), names.map((value) => h("option", { value, selected: value === chosen }, value)))
    : [h("input", { name, id, value: chosen, list: `${id}-labels`, placeholder: "Any", onchange }),
       h("datalist", { id: `${id}-labels` }, names.map((value) => h("option", { value })))];
  return h("label", {}, h("span", {}, capital(attribute)), control);
}
