// Answer a random sample, and see how many photos show the concept, how many finds are right and how many were missed.
import { openDialog, setCut } from "./actions.js";
import { h } from "./dom.js";
import { button, link, rangeBar } from "./parts.js";
import { questions } from "./questions.js";
import { hasBegun, replyOf } from "./requests.js";
import { conceptOf, filter, goalOf } from "./state.js";
import { on, update } from "./store.js";
import { number, plural, range } from "./words.js";

const WIDTHS = { "width 1": "Count within ±50%", "width 0.5": "Count within ±25%", "width 0.2": "Count within ±10%" };
const CUTS = {
  "precision 0.9": "At least 90% right", "precision 0.95": "At least 95% right", "precision 0.99": "At least 99% right",
  "recall 0.8": "Miss at most 20%", "recall 0.9": "Miss at most 10%", "recall 0.95": "Miss at most 5%",
};

function figures({ count_range: counts, precision_range: precision, recall_range: recall, n_measured: answers, n_unjudged: passed }, { handle, found, given }) {
  const share = ([low, high], words) => h("div", null, h("b", null, range({ low, high })), h("span", null, words), rangeBar({ low, high }));
  const unjudged = link({ concept: handle, tab: "finds", source: "unjudged" }, null, `${number(passed)} not judged`);
  return h(
    ".figures", { "aria-live": "polite" },
    h("div", null, h("b", null, [...new Set(counts)].map(number).join("–")), h("span", null, "photos show it", given > 0 && ", beside your examples")),
    found > 0 && share(precision, "of the finds are right"),
    share(recall, "of all were found"),
    h("div", null, h("b", null, number(answers)), h("span", null, "measured", passed > 0 && ["; ", unjudged])),
  );
}

function progress(state, { threshold, answers_needed: needed }) {
  if (threshold != null && threshold === conceptOf(state).threshold) return h("span", null, "The sample supports that, with the cut as it is.");
  if (threshold != null) return [h("span", null, "The sample supports a cut for that."), button("Use this cut", on(setCut, threshold), "primary")];
  if (needed === null) return h("span", null, "Thousands of answers would not reach that. Ask for less, or teach it more first.");
  return h("span", null, needed ? `That will take about ${plural(needed, "more answer")}.` : "That is reached. You may stop.");
}

export function measure(state) {
  const concept = conceptOf(state);
  const reply = state.data.measure?.question.includes(JSON.stringify(concept.handle)) && replyOf(state, "measure", true);
  const goals = Object.entries({ ...WIDTHS, ...(state.run.has_cuts && CUTS) }).map(([value, text]) => h("option", { value }, text));
  const onchange = ({ target }) => (target.blur(), update(filter, { goal: target.value }));
  return [
    h(
      ".card.measure", null,
      reply?.count_range && hasBegun(state)
        ? figures(reply, concept)
        : h("p", null, "Answer for photos that are drawn at random. That gives 95% ranges for how many show this concept, how many finds are right and how many were missed, however good or bad the finds are. ", !state.run.only_measures && "These answers correct the labels, but do not teach, so teach first."),
      h(
        ".row", null,
        h("select", { "aria-label": "Goal", value: goalOf(state).join(" "), onchange }, goals),
        h("p.verdict", { role: "status" }, reply?.count_range ? progress(state, reply) : (reply?.error ?? "counting…")),
        hasBegun(state) ? !state.run.only_measures && button("Start again", on(openDialog, "restart"), "quiet") : button("Start measuring", on(filter, { begun: true }), "primary"),
      ),
    ),
    reply?.n_out_of_date > 0 && h("p.note", null, `Out of date: ${plural(reply.n_out_of_date, "photo")} came after the sample was drawn.`),
    hasBegun(state) && questions(state, null),
  ];
}
