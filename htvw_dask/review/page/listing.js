// Any list of photos, however long, in which many can be ticked and changed at once.
import { noConcept, openLabelling, say } from "./actions.js";
import { h } from "./dom.js";
import { grid } from "./grid.js";
import { button } from "./parts.js";
import { replyOf } from "./requests.js";
import { conceptOf, filter, loadMore, moreLike, tickAll, toggleDensity, toggleTick } from "./state.js";
import { on, update } from "./store.js";
import { number, plural } from "./words.js";

const BADGES = { given: "given", denied: "not given", yes: "Yes", no: "No" };
const watcher = new IntersectionObserver((entries) => entries.some((each) => each.isIntersecting) && update(loadMore), { rootMargin: "900px" });

/** Under a concept a photo shows its answer for that. Elsewhere it shows all its labels. */
function badge(state, marks, { opinions }) {
  if (marks[state.screen.route.concept] === "disputed") return opinions;
  if (state.screen.route.concept) return BADGES[marks[state.screen.route.concept]];
  const names = (...kinds) => Object.keys(marks).filter((each) => kinds.includes(marks[each])).map((each) => conceptOf(state, each)?.name ?? each);
  const labels = [...names("given", "yes"), ...names("found").map((name) => `${name}?`)];
  return labels.join(", ") || (names("no").length > 0 && `not ${names("no").join(", ")}`);
}

const bar = ({ screen: { list, route }, run }) =>
  h(
    ".bar", null,
    h("b", null, `${number(list.ticked.size)} ticked`),
    route.concept && [button("Yes", on(say, true), "yes"), button("No", on(say, false), "no")],
    !run.only_measures && [
      button(route.concept ? "Move to…" : "Label as…", on(openLabelling), "primary"),
      run.concepts.length > 0 && button("None of my concepts", on(noConcept)),
      button("More like these", on(moreLike)),
    ],
    button("Tick all shown", on(tickAll, true), "quiet"),
    button("Clear", on(tickAll, false), "quiet"),
  );

export function listing(state, empty, divider = "") {
  const { list, route } = state.screen;
  const onclick = (_, place, { shiftKey }) => update(toggleTick, place, shiftKey);
  const extras = (photo, marks) => [h("span.tick"), h("span.badge", null, badge(state, marks, photo))];
  const isLoading = list.total === null || list.photos.length < list.total;
  return [
    grid(state, "many", { onclick, extras, divider }),
    isLoading && h("p.empty", { key: `${list.id} ${list.photos.length}`, mounted: (element) => watcher.observe(element) }, "Loading…"),
    list.total === 0 && h("p.empty", null, list.error ?? (route.folder || route.source || route.since || route.until || route.value ? "No photo passes these filters." : empty)),
    list.ticked.size > 0 && bar(state),
  ];
}

export const densityButton = ({ isDense }) => button(isDense ? "Large photos" : "Small photos", on(toggleDensity), "quiet", { title: "Key D" });

/** Each of `choices` is a key of the route, with its labelled values. */
export function filters(state, choices = {}) {
  const [{ route, list, typed }, { has_dates, columns }] = [state.screen, state.run];
  const onchange = ({ target }) => {
    target.blur();
    if (target.value !== (route[target.name] ?? "")) update(filter, { ...(target.name === "column" && { value: "" }), [target.name]: target.value });
  };
  const select = (name, options) =>
    h("select", { key: name, name, onchange, "aria-label": name, value: route[name] ?? "" }, options.map(([value, text]) => h("option", { value }, text)));
  const type = ({ target }) => update(({ screen }) => (screen.typed = target.value));
  const folder = { type: "search", name: "folder", placeholder: "In folder…", "aria-label": "Folder", list: "folders" };
  return h(
    ".filters", null,
    Object.entries(choices).map(([name, options]) => select(name, Object.entries(options))),
    h("input", { ...folder, value: typed ?? route.folder ?? "", onchange, oninput: type, onfocus: type }),
    h("datalist", { id: "folders" }, replyOf(state, "folders", true)?.folders?.map((value) => h("option", { value }))),
    has_dates && Object.entries({ since: "From", until: "to" }).map(([name, label]) =>
      h("label.faint", null, `${label} `, h("input", { type: "date", name, value: route[name] ?? "", onchange: ({ target }) => update(filter, { [name]: target.value }) }))),
    columns.length > 0 && select("column", [["", "By column…"], ...columns.map((name) => [name, name])]),
    route.column && select("value", [["", "Any"], ...(replyOf(state, "values")?.values ?? []).filter(Boolean).map((value) => [value, value])]),
    h("span.faint.count", null, list.total !== null && plural(list.total, "photo")),
    densityButton(state),
  );
}
