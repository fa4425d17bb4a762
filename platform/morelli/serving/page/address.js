// The address bar holds the view and its query. A dropped picture goes in the history entry beside it.

const OWN = new Set(["view", "id", "q", "like", "linked", "since", "until", "colour", "collection"]);

export const here = () => new URLSearchParams(location.search);
export const parameterFor = (attribute) => (OWN.has(attribute) ? `_${attribute}` : attribute);

export function withoutEmpty(entries) {
  return new URLSearchParams(entries.filter(([, value]) => value != null && value !== ""));
}

export function href(query = {}) {
  const text = withoutEmpty(Object.entries({ collection: here().get("collection"), ...query })).toString();
  return text ? `/?${text}` : "/";
}

export const workHref = (id) => href({ view: "work", id });

export function go(address, file = null) {
  dispatchEvent(new Event("leaving"));
  history.pushState({ file, entry: Math.random() }, "", address);
  dispatchEvent(new Event("arrived"));
}
