// The collection apart from any one concept.
import { openDialog } from "./actions.js";
import { h } from "./dom.js";
import { filters, listing } from "./listing.js";
import { button, heading, link, named } from "./parts.js";
import { picture } from "./pictures.js";
import { replyOf } from "./requests.js";
import { filter } from "./state.js";
import { on } from "./store.js";
import { plural } from "./words.js";

const TICK = "Tick the photos that show what you want, then choose Label as.";
const STEPS = [
  ["Find examples", "Open a group, and ask for more like a photo."],
  ["Name them", "Tick five or more, and label them."],
  ["Answer", "A few pages of Yes and No make the labels right."],
];
const photos = (state, empty) => [filters(state), listing(state, empty)];

function groups(state) {
  const cards = replyOf(state, "groups")?.groups?.map(({ group, count, photos: four }) =>
    link({ view: "group", group }, { className: "group" }, h("span.four", null, four.map((photo) => picture(photo))), plural(count, "photo")));
  return [
    heading("Your archive", "Photos that look alike, in groups. Neighbouring groups are alike too."),
    !state.run.concepts.length && h("ol.steps", null, STEPS.map(([title, words]) => h("li", null, h("b", null, title), words))),
    h(".groups", null, cards ?? h("p.empty", null, "Sorting the photos into groups…")),
  ];
}

function skipped(state) {
  const { photos: files = [], notices = [] } = replyOf(state, "skipped", true) ?? {};
  const rows = files.map(([path, reason]) => h("tr", null, h("td", null, named(path)), h("td.faint", null, reason)));
  return [
    heading("Skipped", state.run.n_skipped ? "These files could not be used, and have no labels." : "Every photo that was listed could be used."),
    notices.map((text) => h("p.note", null, text)),
    rows.length > 0 && h("table.card", null, h("tbody", null, rows)),
    rows.length < state.run.n_skipped && button("Show more", on(filter, { count: rows.length + 500 })),
  ];
}

function search(state) {
  const { route: { text }, list: { divider, total } } = state.screen;
  const verdict = divider ? `About ${plural(divider, "photo")} match well. The best come first.` : "Nothing matches well. These are only the nearest.";
  const keep = button("Make it a concept", on(openDialog, "add", text, { description: text }), "primary");
  return [
    h("header.concept", null, h(".title", null, h("h1", null, named(text))), keep),
    h("p.lead", null, total === null ? "Searching…" : verdict),
    filters(state),
    listing(state, "The run has no photos.", "The rest match less well"),
  ];
}

const VIEWS = {
  groups,
  skipped,
  search,
  all: (state) => [heading("All photos", TICK), photos(state, "The run has no photos.")],
  group: (state) => [heading("A group", TICK), photos(state, "This group is empty.")],
  like: (state, { like = [], box }) => [
    heading(like.length > 1 ? `Like these ${like.length} photos` : box ? "Like this place" : "Like this photo", `The most alike come first. ${TICK}`),
    photos(state, "No photo is like it."),
  ],
  nothing: (state) => [heading("No label", "These photos got no concept. Those that came closest are first."), photos(state, "Every photo has a label.")],
};

export const browse = (state) => VIEWS[state.screen.route.view]?.(state, state.screen.route);
