// A scheduler at a glance.

import { backlogCell } from "./backlog.js";
import { choose } from "./choices.js";
import { details } from "./details.js";
import { h } from "./dom.js";
import { rateCell } from "./rate.js";
import { badge, marked } from "./widgets.js";
import { windowsCell } from "./windows.js";

/** @typedef {{now: number, readAt: number, stale: boolean}} Times */

export function columns() {
  return h("div", { class: "columns", "aria-hidden": "true" },
    ["Scheduler", "Windows, next 48 hours", "Rate against limit", "Backlog"].map((label) => h("span", null, label)));
}

/** @param {Times} times */
export function row(s, times, expanded) {
  const toggle = () => choose((c) => c.expanded.set(s.scheduler, !expanded));
  // The button serves the keyboard, and the rest of the row the mouse, unless it was selecting text.
  const onclick = (event) => {
    if (event.target.closest("button") || getSelection().isCollapsed) toggle();
  };
  const { state, reasons = [], badges = [] } = s.words;
  return h("article", { key: s.scheduler, "data-name": s.scheduler, class: `scheduler ${s.level}${expanded ? " expanded" : ""}` },
    h("div", { class: "glance", onclick },
      h("div", { class: "identity" },
        h("h2", null, h("button", { type: "button", "aria-expanded": expanded }, h("bdi", null, s.scheduler))),
        h("p", { class: "why" }, marked(state), " ", h("bdi", null, s.reason)),
        reasons.length > 0 && h("p", { class: "why operator-reasons" }, reasons.map((text, i) => [i > 0 && " · ", h("bdi", null, text)])),
        h("p", { class: "badges" }, badges.map(({ tone, text }) => badge(tone, text)))),
      windowsCell(s, times.now),
      rateCell(s, times),
      backlogCell(s, times)),
    expanded && details(s, times));
}
