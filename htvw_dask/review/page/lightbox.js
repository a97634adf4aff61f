// One photo, large, with its path and all its scores and labels.
import { button, dialog, el, fill, named, percent } from "./dom.js";
import { call, change, go, refresh, route } from "./store.js";

const SOURCES = { given: "given", answered: "answered", predicted: "found by htvw" };

function conceptRow(tile, concept, redraw) {
  const answer = async (value) => {
    const next = concept.answer === value ? null : value;
    if (tile.mark && concept.name === route().concept) await tile.mark(next);
    else {
      const answers = [{ photos: [tile.photo], concept: concept.name, value: next }];
      await change("answer", { answers }, "an answer");
    }
    await redraw();
    refresh();
  };
  const choice = (label, value) =>
    button(label, () => answer(value), value ? "yes" : "no", { "aria-pressed": concept.answer === value });
  return el(
    `li${concept.source ? ".has" : ""}`,
    null,
    el(".what", null, named(concept.name), el("small", null, SOURCES[concept.source])),
    el("b", null, concept.score == null ? "–" : percent(concept.score)),
    el(".marks", null, choice("Yes", true), choice("No", false)),
  );
}

export function enlarge(first) {
  let tile = first;
  const [stage, facts] = [el(".stage"), el("aside")];

  async function describe() {
    const shown = tile;
    const photo = await call("photo", { photo: tile.photo });
    if (shown !== tile) return;
    fill(
      facts,
      el("h2", null, named(photo.path)),
      photo.split === "gone" && el("p.faint", null, "It has left the collection. Its answers go on teaching until you take them back."),
      ![photo.path, ""].includes(photo.location) && el("p.faint.place", null, named(photo.location)),
      photo.split === "test" && el("p.faint", null, "A test photo: an answer corrects the measurement, and teaches nothing."),
      photo.tags.length > 0 && el("p.tags", null, photo.tags.map(named)),
      button("More like this", () => (box.close(), go({ view: "like", like: [photo.path] }))),
      el("ul", null, photo.concepts.map((concept) => conceptRow(tile, concept, describe))),
    );
  }

  function show(next) {
    if (!next?.photo) return;
    tile = next;
    const onerror = async ({ target }) => fill(stage, el("p", null, `No picture: ${await (await fetch(target.src)).text()}`));
    fill(stage, el("img", { src: `photo/${tile.photo.digest}/large`, alt: tile.photo.path, onerror }));
    describe();
  }

  const box = dialog(
    "lightbox",
    stage,
    facts,
    button("×", () => box.close(), "close", { "aria-label": "Close" }),
    button("‹", () => show(tile.previousElementSibling), "previous", { "aria-label": "Previous" }),
    button("›", () => show(tile.nextElementSibling), "next", { "aria-label": "Next" }),
  );
  box.onkeydown = async (event) => {
    const value = { y: true, n: false }[event.key.toLowerCase()];
    if (event.key === "ArrowLeft") show(tile.previousElementSibling);
    else if (event.key === "ArrowRight") show(tile.nextElementSibling);
    else if (event.key === " ") event.preventDefault(), box.close();
    else if (value !== undefined && tile.mark) tile.mark(value), show(tile.nextElementSibling ?? tile);
  };
  box.addEventListener("close", () => tile.focus());
  show(first);
}
