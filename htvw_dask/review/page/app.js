// The frame of the page: the top bar, the list of concepts, the keyboard, and which view is shown.
import { VIEWS } from "./browse.js";
import { conceptView, nameConcept } from "./concept.js";
import { el, fill, form, key, named, number, one, plural, range, rangeBar, toast } from "./dom.js";
import { call, canUndo, conceptNamed, go, link, refresh, route, store, undo } from "./store.js";

const KEYS = [
  ["← ↑ → ↓", "Move between photos"], ["Y N", "Answer Yes or No"], ["Backspace", "Take an answer back"],
  ["R", "The rest are No"], ["Enter", "Learn, and ask the next page"], ["Space", "Enlarge"],
  ["X A Esc", "Tick one, all or none"], ["L 0", "Give the ticked another concept, or none"], ["M", "More like these"],
  ["1 2 3 4", "A concept's tabs"], ["J K", "The next or the last concept"], ["/", "Search by words"], ["U", "Undo"], ["S", "Save"],
];
let isSaving = false;

function drawFrame() {
  const { run } = store;
  const { concept: current, view = "groups" } = route();
  const entry = (target, isCurrent, ...children) => el("a", { href: link(target), "aria-current": isCurrent }, ...children);
  const views = [["groups", "Groups"], ["all", "All photos", run.n_photos], ["nothing", "No label"], ["skipped", "Skipped", run.n_skipped]];
  fill(one("#views"), views.map(([name, label, count]) =>
    entry({ view: name }, !current && view === name, label, count > 0 && el("small", null, number(count)))));

  one("#search").hidden = !run.reads_words;
  const wanted = one("#filter").value.trim().toLowerCase();
  one("#filter").hidden = run.concepts.length < 12 && !wanted;
  const entries = run.concepts.filter(({ name }) => name.toLowerCase().includes(wanted)).map((concept) =>
    entry(
      { concept: concept.name }, concept.name === current, named(concept.name),
      el("small", null, concept.pending ? "…" : concept.learned ? number(concept.found) : "new"),
      concept.found > 0 && Object.assign(rangeBar(concept), { title: `${range(concept)} right` }),
    ));
  fill(one("#concepts"), entries.length ? entries : el("p.faint", null, wanted ? "No concept has that name." : "None yet. Tick a few photos and label them."));

  document.title = `${run.unsaved ? "• " : ""}${run.name} · htvw review`;
  fill(one("#archive"), run.name);
  fill(one("#saved"), isSaving ? "Saving…" : run.unsaved ? "Answers kept; results not saved" : run.concepts.length > 0 && "All saved");
  one("#save").classList.toggle("primary", run.unsaved);
  one("#save").classList.toggle("unsaved", run.unsaved);
  one("#save").disabled = isSaving;
  one("#undo").disabled = !canUndo();
}

function showMenu(isOpen) {
  document.body.classList.toggle("menu", isOpen);
  one("#menu").setAttribute("aria-expanded", isOpen);
}

async function show(earlier = null) {
  const wanted = location.hash;
  const now = route();
  showMenu(false);
  await refresh(now.concept);
  if (wanted !== location.hash) return;
  if (!now.concept && !now.view && store.run.concepts.length) return location.replace(link({ concept: store.run.concepts[0].name }));
  if (now.concept && !conceptNamed(now.concept)) return location.replace(link({ view: "groups" }));
  const advice = store.run.advice && el("p.note", { role: "alert" }, store.run.advice);
  fill(one("#main"), advice, now.concept ? conceptView(now, earlier) : (VIEWS[now.view] ?? VIEWS.groups)(now));
  one("#main").focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function undoLast() {
  const last = await undo();
  if (!last) return;
  history.replaceState(null, "", last.route || "#");
  show(last.page);
}

async function save() {
  if (isSaving) return;
  isSaving = true;
  drawFrame();
  const saved = await call("save").finally(() => ((isSaving = false), drawFrame()));
  await refresh();
  form("Saved", [
    el("p", null, `${plural(saved.n_photos, "photo")} and ${plural(saved.n_concepts, "concept")} are in `, el("code", null, named(saved.folder)), "."),
    el("p.faint", null, el("code", null, "annotations.csv"), " has every photo's labels, and ", el("code", null, "report.html"), " is the summary to send on."),
    ...saved.commands.flatMap(([purpose, command]) => [el("p", null, purpose), el("pre", null, command)]),
  ], "Done");
}

function showKeys() {
  const rows = KEYS.map(([names, does]) => el("tr", null, el("td", null, names.split(" ").map(key)), el("td", null, does)));
  form("Keys", el("table.keys", null, rows), "Close");
}

function step(by) {
  const { concepts } = store.run;
  const next = concepts[concepts.findIndex(({ name }) => name === route().concept) + by];
  if (next) go({ concept: next.name, tab: route().tab });
}

addEventListener("keydown", (event) => {
  if (one("dialog") || event.target.matches("input, select") || event.altKey) return;
  if (event.target.matches("a, button:not(.tile *)") && [" ", "Enter"].includes(event.key)) return;
  const name = event.key.toLowerCase();
  const tab = one(".tabs")?.children[Number(name) - 1];
  const actions = event.ctrlKey || event.metaKey
    ? { z: undoLast, s: save }
    : { "/": () => one("#search").focus(), u: undoLast, s: save, "?": showKeys, j: () => step(1), k: () => step(-1) };
  const action = actions[name] ?? (tab && !event.ctrlKey && !event.metaKey && (() => tab.click()));
  if (action) action();
  if (action || (!event.ctrlKey && !event.metaKey && one(".grid")?.onKey(event))) event.preventDefault();
});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  toast(event.reason.message, { isError: true });
});
addEventListener("hashchange", () => show());
addEventListener("focus", () => store.run && refresh()); // another tab or a run may have changed things

one("#menu").onclick = () => showMenu(!document.body.classList.contains("menu"));
one("#side").onclick = ({ target }) => target.closest("a") && showMenu(false);
one("#add").onclick = () => nameConcept();
one("#search").addEventListener("keydown", ({ key: name, target }) => {
  if (name === "Enter" && target.value.trim()) go({ view: "search", text: target.value.trim() });
});
one("#filter").oninput = drawFrame;
one("#keys").onclick = showKeys;
one("#undo").onclick = undoLast;
one("#save").onclick = save;
store.listeners.add(drawFrame);
show();
