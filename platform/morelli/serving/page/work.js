import { here, href, workHref } from "./address.js";
import { ask, workPath } from "./api.js";
import { capital, count, h, later, titleOf } from "./dom.js";
import { grid } from "./grid.js";
import { answerTable, labelLink } from "./guesses.js";

const SHOWN_ELSEWHERE = new Set(["image", "image_size", "views", "title", "description", "split"]);

export async function workView(site) {
  const id = here().get("id"), work = await ask(workPath(id));
  const [width, height] = work.image_size;
  const picture = h("img", { src: `${work.image}&size=large`, alt: titleOf(work), width, height, style: { "--ratio": width / height } });
  const views = work.views.length > 1 && h("div.views", {}, work.views.map((view, at) =>
    h("button", { type: "button", onclick: () => (picture.src = `${view}&size=large`) }, h("img", { src: view, alt: `View ${at + 1}` }))));
  const fields = Object.entries(work).filter(([name]) => !SHOWN_ELSEWHERE.has(name)).sort(([a], [b]) => (a === "id") - (b === "id"));

  const node = h("article", {},
    h("div.spread", {},
      h("figure.wall", {}, picture, views),
      h("div", {},
        h("h1", {}, titleOf(work)),
        h("dl.record", {}, fields.map(([name, value]) => [h("dt", {}, capital(name)), h("dd", {}, labelLink(site, name, value))])),
        work.description && h("p.description", {}, work.description))),
    h("div.halves", {},
      site.hasPredictions && h("section", {}, h("h2", {}, "What the model sees"),
        later(ask(workPath(id, "/predictions"), { top: 3 }).then((answer) => answerTable(site, answer, work)))),
      h("section", {}, h("h2", {}, "In the knowledge graph"), later(ask(workPath(id, "/context")).then(neighbourhood)))),
    site.hasIndex && h("section", {},
      h("h2", {}, "Similar works", h("a.total", { href: href({ like: id }) }, "See more")),
      later(ask(workPath(id, "/similar"), { k: 12 }).then((answer) => grid(answer.results)))));
  return { node, title: titleOf(work) };
}

// A tree from the work, through each node that it shares, to some of the other works there.
function neighbourhood({ nodes }) {
  const shared = nodes.filter((node) => node.works > 1);
  if (!shared.length) return h("p.note", {}, "It shares no label, material or keyword with another work.");
  return h("ul.tree", {}, shared.map((node) => h(node.through ? "li.further" : "li", {},
    h("a.node", { href: href({ linked: `${node.kind}:${node.name}` }) },
      node.name, h("span.note", {}, `${node.kind}${node.through ? ", through the author" : ""} · ${count(node.works, "work")}`)),
    h("span.examples", {}, node.examples.map((work) =>
      h("a", { href: workHref(work.id), title: titleOf(work) }, h("img", { src: work.image, alt: titleOf(work), loading: "lazy" })))))));
}
