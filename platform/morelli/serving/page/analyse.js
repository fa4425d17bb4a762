import { go, href } from "./address.js";
import { ask } from "./api.js";
import { filePicker, h, later } from "./dom.js";
import { grid } from "./grid.js";
import { answerTable } from "./guesses.js";

const NEAREST = 12;

export function analyseView(site, file) {
  const onFile = (picked) => go(href({ view: "analyse" }), picked);
  const node = h("div", {},
    h(file ? "div.invitation.brief" : "div.invitation", {},
      h("h1", {}, file ? file.name : "Analyse a picture"),
      !file && h("p", {}, "Drop a photograph or a scan here, to see what the models make of it, and which works it is nearest to. The server does not keep it."),
      filePicker(file ? "Choose another" : "Choose a picture", onFile)),
    file && later(analysis(site, file)));
  return { node, title: "Analyse a picture", onFile };
}

async function analysis(site, file) {
  const answer = site.hasPredictions
    ? await ask("classify", { top: 4, heatmap: site.hasHeatmaps, similar: site.hasIndex ? NEAREST : 0 }, file)
    : { similar: await ask("search/image", { k: NEAREST }, file) };
  const heatmap = answer.media?.heatmap;
  // A browser cannot show every format that the server reads.
  const original = h("img", { src: URL.createObjectURL(file), alt: "Your picture", onerror: (event) => event.target.remove() });
  return [
    h("div.spread", {},
      h("div.pair", {},
        h("figure.wall", {}, original),
        heatmap && h("figure.wall", {}, h("img.heatmap", { src: heatmap, alt: "The heat map" }),
          h("figcaption.note", {}, `It glows where it looks like ${answer.media.main[0].label}.`))),
      answer.predictions && h("div", {}, answer.media && h("h2", {}, `Probably ${answer.media.label}`), answerTable(site, answer))),
    answer.similar && h("section", {}, h("h2", {}, "The nearest works"), grid(answer.similar.results)),
  ];
}
