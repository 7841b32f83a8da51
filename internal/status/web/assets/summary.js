// Sums up all schedulers.

import { h } from "./dom.js";
import { capital, count, duration, plural, rate } from "./format.js";
import { prose, quoted } from "./widgets.js";

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export const needsAttention = (s) => s.level !== "fine";

export function title({ schedulers, stale, ended }) {
  if (ended) return "(ended) BufferBridge";
  const urgent = schedulers.filter(needsAttention).length;
  return `${stale ? "(stale) " : urgent ? `(${urgent}) ` : ""}BufferBridge`;
}

function verdict({ schedulers, headline, readAt, stale, fileErrors, ended }) {
  if (ended) return ["quiet ended", ended];
  if (!readAt) return ["quiet", stale ? "Nothing is known yet" : "Asking Temporal"];
  if (fileErrors.length > 0 && !schedulers.some(needsAttention)) return ["warning", "A config file needs attention"];
  if (stale && headline.tone === "good") return ["quiet", "Nothing needed attention"];
  return [headline.tone, capital(headline.text)];
}

function figure(term, value, unit) {
  return h("div", null, h("dt", null, term), h("dd", null, value, unit && h("small", null, ` ${unit}`)));
}

function totals({ schedulers, now }) {
  const known = schedulers.map((s) => s.backlog).filter((b) => !b.unknown);
  const oldest = Math.min(...known.filter((b) => b.oldest).map((b) => Date.parse(b.oldest)));
  const partly = known.length < schedulers.length ? `in ${known.length} of ${schedulers.length}` : known.some((b) => b.unreadable) && "or more";
  return h("dl", { class: "totals" },
    figure("Forwarding", rate(sum(schedulers.map((s) => s.rate))), "msg/s"),
    known.length > 0 ? figure("Backlog", count(sum(schedulers.map((s) => (s.shares_buffer ? 0 : s.backlog.messages ?? 0)))), partly) : figure("Backlog", "unknown"),
    oldest < Infinity && figure("Oldest message", duration(now - oldest)));
}

export function summary(feed) {
  const [tone, text] = verdict(feed);
  return h("section", { class: "summary", "aria-label": "Summary" },
    h("p", { id: "verdict", class: tone, role: "status" }, h("span", { class: "sign", "aria-hidden": "true" }), text),
    feed.schedulers.length > 0 && totals(feed));
}

export function refusedFiles({ fileErrors, fileErrorCount }) {
  const more = fileErrorCount - fileErrors.length;
  return fileErrors.length > 0 && h("section", { key: "files", id: "files", class: "card warning" },
    h("h3", null, `The config files have ${plural(fileErrorCount, "error")}`),
    fileErrors.map((error) => h("p", { class: "message" }, quoted(error))),
    more > 0 && h("p", null, prose(`And ${count(more)} more, which \`bufferbridge validate\` lists.`)),
    h("p", { class: "advice" }, "A file with errors is not applied. A scheduler that was running keeps its last good config, and a new one is not started."));
}
