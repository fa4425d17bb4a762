// Works in rows of even height, each in its own proportions.

import { workHref } from "./address.js";
import { fill, h, problem, titleOf } from "./dom.js";

const AT_ONCE = 40;
const MOST = 10000;

export function card(work) {
  const [width, height] = work.image_size;
  const byline = [work.author, work.date?.replace(/^-$/, "")].filter(Boolean).join(", ");
  return h("li.card", { style: { "--ratio": Math.min(3, Math.max(0.4, width / height)) } },
    h("a", { href: workHref(work.id) },
      h("img", { src: work.image, alt: "", loading: "lazy", width, height }),
      h("cite", {}, titleOf(work)),
      h("span.note", {}, byline)));
}

export const grid = (works) => h("ul.grid", {}, works.map(card));

// `page` gives the answer for an offset and a k. The button does for a keyboard what scrolling does.
export function endlessGrid(page, onFirst) {
  const list = h("ul.grid"), status = h("div", { role: "status" });
  const more = h("button.more", { type: "button", onclick: load }, "More works");
  const seen = new Set(), watcher = new IntersectionObserver(([entry]) => entry.isIntersecting && load(), { rootMargin: "900px" });
  let offset = 0, isLoading = false;

  async function load() {
    if (isLoading) return;
    isLoading = true;
    watcher.unobserve(more);
    try {
      const answer = await page({ offset, k: AT_ONCE });
      if (!offset) onFirst(answer);
      const fresh = answer.results.filter((work) => !seen.has(work.id) && seen.add(work.id)).map(card);
      list.append(...fresh);
      if (document.activeElement === more) fresh[0]?.firstChild.focus();
      offset += AT_ONCE;
      fill(status, !seen.size && h("p", {}, "Nothing was found."));
      if (answer.results.length < AT_ONCE || offset >= (answer.total ?? MOST)) more.remove();
      else watcher.observe(more);
    } catch (error) {
      fill(status, problem(error));
      more.textContent = "Try again";
    }
    isLoading = false;
  }

  load();
  return [list, status, more];
}
