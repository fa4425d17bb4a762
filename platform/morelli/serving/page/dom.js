// Every element is made here, and a string always becomes a text node, so a catalog's text is never markup.

export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const problem = (error) => h("p.problem", { role: "alert" }, error.message);

// A place that fills when its content comes, so that one slow or failed part holds up no other.
export function later(content) {
  const place = h("div", { "aria-busy": "true" }, h("p.note", {}, "Loading…"));
  content.catch(problem).then((found) => fill(place, found).removeAttribute("aria-busy"));
  return place;
}

export const titleOf = (work) => work.title ?? work.id;
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1).replaceAll("_", " ");

export function filePicker(label, onFile) {
  const onchange = (event) => event.target.files[0] && onFile(event.target.files[0]);
  return h("label.button", {}, label, h("input.unseen", { type: "file", accept: "image/*,.tif,.tiff,.jp2", onchange }));
}
