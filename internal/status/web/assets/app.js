// Keeps the page in step with the server and with the viewer's choices.

import { choices, onChoice } from "./choices.js";
import { h, patch } from "./dom.js";
import { follow } from "./feed.js";
import { filterBar, matches } from "./filter.js";
import { masthead, notice } from "./freshness.js";
import { onHistory } from "./history-feed.js";
import { land, unknownLink } from "./link.js";
import { askToLogIn, loginForm, takeToken } from "./login.js";
import { keepingPlace } from "./place.js";
import { columns, row } from "./row.js";
import { logIn, onSession, session } from "./server.js";
import { drawSheet } from "./sheet.js";
import { refusedFiles, summary, title } from "./summary.js";
import { prose } from "./widgets.js";

/** @type {import("./feed.js").Feed} */
let feed;

function list({ schedulers, now, readAt, stale }) {
  if (schedulers.length === 0) {
    return h("p", { class: "empty" }, prose("Start them with `bufferbridge apply`, or check `--task-queue` and `--temporal-namespace`."));
  }
  const shown = schedulers.filter((s) => matches(s) || choices.linked.has(s.scheduler));
  // With one scheduler there is nothing to choose from.
  const expanded = (s) => choices.expanded.get(s.scheduler) ?? schedulers.length === 1;
  return [
    filterBar(schedulers, shown.length),
    h("section", { class: "list", "aria-label": "Schedulers" },
      columns(),
      h("div", { id: "rows" }, shown.map((s) => row(s, { now, readAt, stale }, expanded(s)))),
      shown.length === 0 && h("p", { class: "empty" }, "No scheduler matches.")),
  ];
}

function draw() {
  if (!feed) return;
  drawSheet();
  if (session.role === "nobody") {
    document.title = "Log in to BufferBridge";
    patch(document.getElementById("page"), [h("main", { key: "login", id: "login" }, h("h1", null, "BufferBridge"), loginForm())]);
    return;
  }
  document.title = title(feed);
  keepingPlace(".scheduler", () => patch(document.getElementById("page"), [
    masthead(feed),
    notice(feed),
    h("main", { class: feed.stale ? "stale" : null }, summary(feed), refusedFiles(feed), unknownLink(feed), feed.readAt > 0 && list(feed)),
  ]));
  land(feed);
}

async function followLink() {
  const token = takeToken();
  if (token === null) return;
  await logIn(token);
  if (session.error && session.role === "viewer") askToLogIn();
}

onSession(draw);
await followLink();
window.addEventListener("hashchange", followLink);
follow((latest) => {
  feed = latest;
  draw();
});
onChoice(draw);
onHistory(draw);

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.closest("input, dialog")) {
    event.preventDefault();
    document.getElementById("filter")?.focus();
  }
});
