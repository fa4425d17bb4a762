import { go, here, href, workHref } from "./address.js";
import { ask, workPath } from "./api.js";
import { Chart } from "./chart.js";
import { capital, count, fill, h, titleOf } from "./dom.js";

const COLOURS = ["#2f6690", "#d9822b", "#3a8a5b", "#b83a3a", "#7b5ea7", "#8a5a3c", "#d675b0", "#1fa6b0", "#9a9a22", "#222"];
const OTHER = "#cfc9bf";

export async function mapView(site) {
  const map = await ask("map"), attributes = Object.keys(map.labels);
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": "The map. Arrows move, plus and minus zoom, and Enter opens the work in the middle." });
  const legend = h("ul.legend"), tip = h("div.tip", { role: "status", hidden: true });
  let pointedAt = null, pause;
  const chart = new Chart(canvas, map, {
    imageOf: (at) => `/v1/${workPath(map.ids[at], "/image")}?collection=${encodeURIComponent(site.name)}`,
    onOpen: (at) => go(workHref(map.ids[at])),
    onPoint(at) {
      if (at === pointedAt) return;
      [pointedAt, tip.hidden] = [at, true];
      clearTimeout(pause);
      if (at !== null) pause = setTimeout(() => ask(workPath(map.ids[at])).then((work) => describe(at, work), () => {}), 80);
    },
  });

  function describe(at, work) {
    if (at !== pointedAt) return;
    fill(tip, h("img", { src: work.image, alt: "" }), h("cite", {}, titleOf(work)), h("span.note", {}, work.author)).hidden = false;
  }

  function colourBy(attribute) {
    const groups = groupsOf(map, attribute);
    const toggle = (group) => ({ currentTarget: button }) => {
      const isOn = button.getAttribute("aria-pressed") !== "true";
      for (const other of legend.querySelectorAll("button")) other.setAttribute("aria-pressed", isOn && other === button);
      chart.colour(groups, isOn ? group : null);
    };
    fill(legend, groups.map((group) => h("li", {},
      h("button", { type: "button", "aria-pressed": "false", style: { "--colour": group.colour }, onclick: toggle(group) },
        group.name, h("span.note", {}, group.points.length.toLocaleString("en"))))));
    chart.colour(groups, null);
  }

  const chosen = attributes.includes(here().get("colour")) ? here().get("colour") : attributes[0];
  const onchange = ({ target }) => {
    history.replaceState(history.state, "", href({ view: "map", colour: target.value }));
    colourBy(target.value);
  };
  colourBy(chosen);
  const zoom = (label, sign, factor) => h("button", { type: "button", "aria-label": label, onclick: () => chart.zoom(factor) }, sign);
  const shown = map.ids.length < map.works ? `${map.ids.length.toLocaleString("en")} of ` : "";
  const node = h("div.atlas", {},
    h("aside", {},
      h("h1", {}, "The map"),
      h("p.note", {}, `${shown}${count(map.works, "work")}. Those that look alike lie together. Zoom in to see them.`),
      chosen && h("label", {}, h("span", {}, "Colour by"),
        h("select", { id: "colour", onchange }, attributes.map((value) => h("option", { value, selected: value === chosen }, capital(value))))),
      legend),
    h("div.chart", {}, canvas, tip, h("div.zoom", {}, zoom("Zoom in", "+", 1.6), zoom("Zoom out", "−", 1 / 1.6))));
  return { node, title: "The map" };
}

// The commonest labels each get a colour. Timeframes all do, along a scale.
function groupsOf(map, attribute) {
  const { names, of } = map.labels[attribute] ?? { names: [], of: map.ids.map(() => null) };
  const all = names.map((name) => ({ name, points: [] })), rest = { name: attribute ? "any other" : "works", colour: attribute ? OTHER : COLOURS[0], points: [] };
  of.forEach((label, at) => (all[label] ?? rest).points.push(at));
  all.sort((a, b) => b.points.length - a.points.length);
  const isOrdered = attribute === "timeframe", shown = all.splice(0, isOrdered ? 14 : COLOURS.length);
  if (isOrdered) shown.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  shown.forEach((group, at) => (group.colour = isOrdered ? `hsl(${270 - (270 * at) / Math.max(1, shown.length - 1)} 60% 45%)` : COLOURS[at]));
  rest.points = rest.points.concat(all.flatMap((group) => group.points));
  return rest.points.length ? [...shown, rest] : shown;
}
