// What operators have asked of a scheduler, and its quota.

import { h } from "./dom.js";
import { panel, phrase, progress, quoted, table, when } from "./widgets.js";

export function noticeCards(s, now) {
  return (s.words.notices ?? []).map(({ name, tone, title, reason, done, total, text }) => h("li", { key: name, class: `card ${tone}` },
    h("h3", null, title),
    reason && h("p", null, quoted(reason)),
    total > 0 && progress(title, done, total),
    h("p", { class: "advice" }, quoted(phrase(text, (at) => when(s, at, now))))));
}

export function recentControls(s, now) {
  const records = (s.words.sent ?? []).map(({ at, name, reason, refusal }, i) => ({
    key: i,
    cells: [when(s, at, now), quoted(name), [quoted(reason), refusal && h("p", { class: "refusal warning" }, quoted(refusal))]],
  }));
  return panel("controls", "Recent controls", null,
    records.length > 0 ? table(["When", "Signal", "Reason"], records.reverse()) : h("p", { class: "muted" }, "No operator has stepped in."));
}
