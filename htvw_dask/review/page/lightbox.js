// The photo that has the focus, large, with its path and all its scores and labels.
import { openLabelling } from "./actions.js";
import { h } from "./dom.js";
import { button, modal, named } from "./parts.js";
import { yesAndNo } from "./questions.js";
import { replyOf } from "./requests.js";
import { stage } from "./stage.js";
import { boxOf, focused, isMeasuring, marksOf, moreLike, moveFocus, set } from "./state.js";
import { on } from "./store.js";
import { percent } from "./words.js";

const SOURCES = { given: "given", yes: "answered", found: "found by htvw" };
const SPLITS = {
  gone: "It has left the collection. Its answers go on teaching until you take them back.",
  test: "A test photo: an answer corrects the measurement, and teaches nothing.",
};

/** The rows keep their order, so that none moves under the pointer. The screen's own concept is first. */
function conceptRows(state, photo, scores) {
  const marks = marksOf(state, photo);
  const isOwn = ({ handle }) => handle === state.screen.route.concept;
  return state.run.concepts.toSorted((a, b) => isOwn(b) - isOwn(a)).map(({ name, handle }) =>
    h(
      "li", { key: handle, "data-has": marks[handle] in SOURCES },
      h(".what", null, named(name), h("small", null, SOURCES[marks[handle]])),
      h("b", null, scores[handle] == null ? "–" : percent(scores[handle])),
      yesAndNo(photo, handle, marks[handle], 0),
    ));
}

export function lightbox(state, toast) {
  const [photo, last] = [focused(state), replyOf(state, "photo", true)];
  const known = last?.path === photo.path ? last : {};
  const { location, split, tags = [], scores = {}, details = {} } = known;
  const close = on(set, { isEnlarged: false });
  const step = (label, by, kind) => button(label, on(moveFocus, by), kind.toLowerCase(), { "aria-label": kind, "data-repeats": "" });
  return modal(
    "lightbox", close,
    stage(state, known),
    h(
      "aside", null,
      h("h2", null, named(photo.path)),
      !state.run.only_measures && h(
        ".choices", null,
        button(boxOf(state) ? "More like this place" : "More like this", on(moreLike)),
        button("Label as…", on(openLabelling)),
        known.heat && button("Heat map", on(set, { isHeatShown: !state.isHeatShown }), "", { title: "Key H", "aria-current": state.isHeatShown }),
      ),
      state.run.has_regions && h("p.faint.hint", null, boxOf(state) ? "A Yes or a label now means this place." : "Click or drag on the photo to say what you mean."),
      h("ul", null, conceptRows(state, photo, isMeasuring(state) ? {} : scores)),
      split in SPLITS && h("p.faint", null, SPLITS[split]),
      tags.length > 0 && h("p.tags", null, tags.map(named)),
      Object.entries(details).map(([name, value]) => h("p.faint.place", null, named(name), ": ", named(String(value)))),
      location && location !== photo.path && h("p.faint.place", null, named(location)),
    ),
    button("×", close, "close", { "aria-label": "Close" }),
    step("‹", -1, "Previous"),
    step("›", 1, "Next"),
    toast,
  );
}
