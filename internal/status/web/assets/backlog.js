// What waits in a scheduler's buffer, and what will become of it.

import { h } from "./dom.js";
import { count, duration, relative, second } from "./format.js";
import { facts, pairsOf, panel, phrase, progress, quoted, unseen } from "./widgets.js";

export function backlogCell({ backlog: b, words }, { now, stale }) {
  // Old data must not seem to make progress.
  const outlook = stale && words.outlook.at ? "forecast out of date" : phrase(words.outlook, (at) => relative(Math.max(Date.parse(at), now + second), now));
  return h("div", { class: "cell backlog" }, b.unknown
    ? h("p", { class: "caption", title: b.unknown }, outlook)
    : [h("p", { class: "figure" }, unseen("Backlog: "), count(b.messages), h("small", null, b.messages === 1 ? " msg" : " msgs")), h("p", { class: "caption" }, outlook)]);
}

function age(b, now) {
  const waited = now - Date.parse(b.oldest);
  const kept = b.retention_seconds * second;
  return [duration(waited), kept > 0 && [
    h("span", { class: "muted" }, ` of the ${duration(kept)} that the broker keeps it`),
    h("div", { class: b.risk ? "trouble" : "quiet" }, progress("Retention used, in seconds", Math.round(waited / second), b.retention_seconds)),
  ]];
}

export function backlogPanel(s, now) {
  const b = s.backlog;
  if (b.unknown) {
    return panel("backlog", "Backlog", null, h("p", { class: "figure muted" }, "Unknown"), h("p", null, quoted(b.unknown)));
  }
  return panel("backlog", "Backlog", h("p", { class: "muted" }, `read ${relative(Math.min(Date.parse(b.read_at), now), now)}`),
    h("p", { class: "figure" }, count(b.messages), h("small", null, b.messages === 1 ? " message" : " messages")),
    facts(
      ...pairsOf(s.words.waiting),
      ...pairsOf(s.words.letters),
      ["Longest wait", b.oldest && age(b, now)]));
}
