// A grid of photos, each with its marks.
import { h } from "./dom.js";
import { button, named } from "./parts.js";
import { picture } from "./pictures.js";
import { enlarge, focus, isPending, marksOf } from "./state.js";
import { on } from "./store.js";
import { fileName, percent } from "./words.js";

/** `onclick` and `extras` are given a photo and its place. The text of a `divider` stands where the list says. */
export function grid(state, kind, { onclick, extras, divider }) {
  const { list, route } = state.screen;
  const tiles = list.photos.map((photo, place) => {
    const marks = marksOf(state, photo);
    const properties = {
      key: photo.path,
      memo: JSON.stringify([marks, place, state.run.concepts.length && state.run.answers]),
      tabIndex: place === (list.focus ?? 0) ? 0 : -1,
      onfocus: on(focus, place),
      "aria-label": photo.path,
      "aria-current": place === list.focus,
      "aria-busy": isPending(state, photo),
      "data-state": marks[route.concept] ?? "",
      "data-ticked": list.ticked.has(photo),
    };
    const content = () => [
      h(".pictures", null, (photo.place && kind === "questions" ? ["small", "place"] : ["small"]).map((size) => picture(photo, (event) => onclick(photo, place, event), size))),
      button("⤢", on(enlarge, place), "zoom", { title: "Enlarge (Space)", tabIndex: -1 }),
      h("figcaption", { title: photo.path }, named(fileName(photo.path)), photo.score != null && h("b", null, percent(photo.score))),
      extras(photo, marks),
    ];
    return [place > 0 && place === list.divider && h("p.divider", null, divider), h("figure.tile", properties, content)];
  });
  return h(`.grid.${kind}`, { key: list.id, role: "group", "aria-label": "Photos", "data-dense": state.isDense, "data-paired": kind === "questions" && list.photos.some(({ place }) => place) }, tiles);
}
