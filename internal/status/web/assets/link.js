// Takes a viewer to what a shared address opens.

import { choices, choose } from "./choices.js";
import { h } from "./dom.js";
import { quoted } from "./widgets.js";

/** The names that the address opens and that were not here when it was loaded. */
let unknown = [];

function dismiss() {
  choose((c) => unknown.splice(0).forEach((name) => c.expanded.delete(name)));
}

export function unknownLink({ schedulers, readAt }) {
  if (!readAt) return false;
  unknown = (choices.arriving ? [...choices.linked] : unknown).filter((name) => !schedulers.some((s) => s.scheduler === name));
  return unknown.length > 0 && h("section", { key: "link", id: "link", class: "card warning" },
    h("h3", null, "This link opens a scheduler that is not here"),
    h("p", null, quoted(unknown.join(", "))),
    h("p", { class: "advice" }, "It may have been removed or renamed, or be on another task queue."),
    h("div", { class: "buttons" }, h("button", { type: "button", class: "button", onclick: dismiss }, "Dismiss")));
}

/** Scrolls to the first row that the address opens, or else to the notice that there is none. It does so once. */
export function land({ readAt }) {
  if (!choices.arriving || !readAt) return;
  choices.arriving = false;
  const row = [...document.querySelectorAll(".scheduler")].find((r) => choices.expanded.get(r.dataset.name));
  (row ?? document.getElementById("link"))?.scrollIntoView();
}
