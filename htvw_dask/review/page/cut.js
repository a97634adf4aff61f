// Drag the score from which a concept is given, and see which photos cross it.
import { setCut } from "./actions.js";
import { h } from "./dom.js";
import { listing } from "./listing.js";
import { button } from "./parts.js";
import { replyOf } from "./requests.js";
import { conceptOf, moveCut } from "./state.js";
import { on, update } from "./store.js";
import { number, percent, plural, range } from "./words.js";

const STEP = 0.005;

function histogram(counts, threshold) {
  const tallest = Math.log1p(Math.max(...counts, 1));
  return h(".histogram", null, counts.map((count, bin) =>
    h("i", { title: plural(count, "photo"), "data-found": (bin + 0.5) / counts.length >= threshold, style: { "--height": Math.log1p(count) / tallest } })));
}

export function cut(state) {
  const [concept, { cut: moved, list }, preview] = [conceptOf(state), state.screen, replyOf(state, "preview")];
  const threshold = moved ?? concept.threshold ?? 0.5;
  const oninput = ({ target: { valueAsNumber: value } }) => update(moveCut, Math.abs(value - concept.threshold) > STEP / 2 ? value : null);
  const verdict = preview?.histogram
    ? [h("b", null, `${number(preview.found)} found`), preview.found > 0 && [", of which ", h("b", null, range(preview)), concept.is_guess ? " are right, at a guess" : " are right"], "."]
    : "counting…";
  const crossing = `${list.total === null ? "These" : plural(list.total, "photo")} would ${threshold < concept.threshold ? "get" : "lose"} this label`;
  return [
    h(
      ".card.cut", null,
      histogram(replyOf(state, "preview", true)?.histogram ?? [], threshold),
      h("input", { type: "range", min: 0, max: 1, step: STEP, "aria-label": "Cut", value: threshold, oninput }),
      h(".ends.faint", null, h("span", null, "More finds"), h("span", null, "Fewer mistakes")),
      h(
        ".row", null,
        h("p.verdict", { role: "status" }, `From a score of ${percent(threshold)}: `, verdict),
        concept.is_own_threshold && button("Let htvw choose", on(setCut, null)),
        button("Use this cut", on(setCut, moved), "primary", { disabled: moved === null || state.outbox.length > 0 }),
      ),
    ),
    h("h2", null, moved === null ? "The photos nearest to the cut" : crossing),
    listing(state, "No photo lies in between.", "The cut: the photos below do not get the label"),
  ];
}
