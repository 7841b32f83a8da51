// Says how old the data is, and why.

import { h } from "./dom.js";
import { relative, second } from "./format.js";
import { account } from "./login.js";
import { quoted } from "./widgets.js";

function age({ readAt, now, stale, ended }) {
  if (ended) return "Ended; this is the last reading";
  if (!readAt) return stale ? "No data" : "Connecting";
  if (stale) return `Stale, read ${relative(readAt, now)}`;
  return now - readAt < 3 * second ? "Live" : `Live, read ${relative(readAt, now)}`;
}

export function masthead(feed) {
  const tone = feed.ended ? "quiet" : feed.stale ? "trouble" : feed.readAt ? "good" : "quiet";
  return h("header", { class: "masthead" },
    h("img", { src: "assets/icon.svg", alt: "", width: 26, height: 26 }),
    h("h1", null, "BufferBridge"),
    h("p", { id: "age", class: tone }, h("span", { class: "dot" }), age(feed)),
    account());
}

function cause({ lost, error }) {
  if (lost) return "The BufferBridge process that serves this page does not answer.";
  return error ? "Temporal cannot be read." : "Waiting for a newer answer from Temporal.";
}

// The alert's words stay the same from poll to poll, so that a screen reader says them once.
export function notice(feed) {
  const raised = feed.stale && !feed.ended;
  const since = feed.readAt > 0 && ` What you see is from ${new Date(feed.readAt).toLocaleTimeString("en-GB", { timeZoneName: "short" })}, and may no longer be true.`;
  return h("div", { id: "notice", class: raised ? "raised trouble" : null },
    h("p", { role: "alert" }, raised && [h("strong", null, cause(feed)), since]),
    feed.error && h("p", { class: "cause" }, quoted(feed.error)));
}
