// Narrows the list, by text and by state.

import { choices, choose } from "./choices.js";
import { h } from "./dom.js";
import { needsAttention } from "./summary.js";

const groups = [
  { id: "all", label: "All", has: () => true },
  { id: "attention", label: "Attention", has: needsAttention },
  { id: "open", label: "Open", has: (s) => s.state === "open" },
  { id: "closed", label: "Closed", has: (s) => s.state === "closed" },
  { id: "paused", label: "Paused", has: (s) => s.state === "paused" || s.state === "open" && Boolean(s.pause) },
  { id: "stopped", label: "Stopped", has: (s) => s.state === "stopped" || s.state === "stopping" },
];

const chosenGroup = () => groups.find(({ id }) => id === choices.group) ?? groups[0];

export function matches(s) {
  const { state, reasons = [], badges = [] } = s.words;
  const text = [s.scheduler, state.text, s.reason, ...reasons, ...badges.map((b) => b.text)].join("\n").toLowerCase();
  return chosenGroup().has(s) && choices.text.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

export function filterBar(schedulers, shown) {
  const button = (group) => h("button",
    { type: "button", "aria-pressed": group === chosenGroup(), onclick: () => choose((c) => { c.group = group.id; }) },
    group.label, " ", h("span", { class: "muted" }, schedulers.filter(group.has).length));
  return h("div", { class: "filter", role: "search" },
    h("input", {
      id: "filter", type: "search", value: choices.text, placeholder: "Filter by name, state or reason",
      "aria-label": "Filter schedulers", "aria-keyshortcuts": "/", autocomplete: "off", autocapitalize: "none", spellcheck: "false",
      oninput: (event) => choose((c) => { c.text = event.target.value; }),
    }),
    h("div", { class: "switch", role: "group", "aria-label": "Show" }, groups.map(button)),
    h("p", { class: "unseen", role: "status" }, shown < schedulers.length && `${shown} of ${schedulers.length} shown`));
}
