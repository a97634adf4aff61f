"use strict";
const one = (selector) => document.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
document.body.classList.add("live");

// The list of concepts.
const concepts = all(".concept");
const nameOf = (concept) => concept.querySelector(".name").textContent;

one("#find")?.addEventListener("input", ({ target }) => {
  const text = target.value.trim().toLowerCase();
  for (const concept of concepts) concept.hidden = !nameOf(concept).toLowerCase().includes(text);
});

one("#order")?.addEventListener("change", ({ target }) => {
  const [sign, key] = target.value.startsWith("-") ? [-1, target.value.slice(1)] : [1, target.value];
  one("#rows").append(...[...concepts].sort((a, b) => sign * (a.dataset[key] - b.dataset[key])));
});

// The map.
const numbersOf = (cell) => cell.dataset.concepts.split(" ").filter(Boolean);

one("#highlight")?.addEventListener("change", ({ target }) => {
  for (const cell of all("#cells span"))
    cell.classList.toggle("dimmed", target.value !== "" && !numbersOf(cell).includes(target.value));
});

one("#cells")?.addEventListener("pointerover", ({ target }) => {
  if (!target.matches("span")) return;
  const labels = numbersOf(target).map((number) => nameOf(concepts[number]));
  one("#pointed").textContent = `${target.title}: ${labels.join(", ") || "no label"}`;
});
