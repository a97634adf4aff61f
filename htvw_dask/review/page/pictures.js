// Small pictures load when they come into view, a few at a time. A browser keeps only six connections to a
// server, and answers must always find one free.
import { h } from "./dom.js";

const AT_ONCE = 3;
const waiting = new Set();
let loading = 0;

function next() {
  for (const image of waiting) {
    if (loading >= AT_ONCE) return;
    waiting.delete(image);
    if (!image.isConnected) continue;
    watcher.unobserve(image);
    loading += 1;
    image.onload = image.onerror = ({ type }) => {
      image.parentElement.classList.add(type === "load" ? "loaded" : "missing");
      loading -= 1;
      next();
    };
    image.src = image.dataset.source;
  }
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) waiting[isIntersecting ? "add" : "delete"](target);
    next();
  },
  { rootMargin: "300px" },
);

/** With a `place`, the small picture outlines it, and the size "place" shows it enlarged. */
export function picture({ digest, place }, onclick = null, size = "small") {
  const source = `photo/${digest}/${size}${place ? `?box=${JSON.stringify(place)}` : ""}`;
  const image = { alt: "", draggable: false, "data-source": source, mounted: (element) => watcher.observe(element) };
  return h("span.picture", { key: source, onclick }, h("img", image));
}
