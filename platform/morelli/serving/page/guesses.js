// A model's answers, as bars.

import { href, parameterFor } from "./address.js";
import { capital, h } from "./dom.js";

const LEAST_SHOWN = 0.02; // after the first

export function labelLink(site, attribute, label) {
  const isKnown = Object.hasOwn(site.labels[attribute] ?? {}, label);
  return isKnown ? h("a", { href: href({ [parameterFor(attribute)]: label }) }, label) : label;
}

function bars(site, attribute, guesses) {
  return h("ol.guesses", {}, guesses.filter((guess, at) => !at || guess.probability >= LEAST_SHOWN).map((guess) =>
    h("li", { style: { "--share": guess.probability } },
      h("span", {}, guess.known ? labelLink(site, attribute, guess.label) : h("i", {}, guess.label)),
      h("span.share", {}, `${Math.round(100 * guess.probability)}%`))));
}

// With a work, its catalog's labels stand beside them.
export function answerTable(site, answer, work = null) {
  const versions = [...new Set(Object.values(answer.versions))].join(", ");
  return h("table.answers", {},
    h("caption.note", {}, `By ${versions}, from the picture alone.`, work?.split === "train" && " This work was among those that they learned from."),
    work && h("thead", {}, h("tr", {}, h("td"), h("th", { scope: "col" }, "The catalog"), h("th", { scope: "col" }, "The model"))),
    h("tbody", {}, Object.entries(answer.predictions).map(([attribute, guesses]) => h("tr", {},
      h("th", { scope: "row" }, capital(attribute)),
      work && h("td", {}, work[attribute] ? labelLink(site, attribute, work[attribute]) : "–"),
      h("td", {}, bars(site, attribute, guesses))))));
}
