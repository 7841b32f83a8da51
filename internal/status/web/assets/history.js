// What a scheduler's past openings have forwarded, as a bar for each.

import { h } from "./dom.js";
import { count, duration, percent, rate, second, words } from "./format.js";
import { historyOf } from "./history-feed.js";
import { badge, panel, prose, quoted, table } from "./widgets.js";
import { zoneOf } from "./zone.js";

const drawn = 30;
const listed = 3;

const forwarded = (row) => `${row.approximate ? "about " : ""}${count(row.forwarded)} forwarded`;

/** The buffer may have run empty and filled again, so what was left goes first. */
function ending(row, zone) {
  if (row.by === "cancel") return "removed from the buffer";
  if (row.in_progress) return "under way";
  if (row.backlog_left > 0) return `${count(row.backlog_left)} left`;
  if (row.emptied_at) return `empty at ${zone.moment(Date.parse(row.emptied_at), Date.parse(row.opens))}`;
  return row.backlog_left === 0 ? "none left" : "backlog unknown";
}

function remarks(row) {
  const others = ["dead_lettered", "expired", "deferred", "diverted", "dropped", "cancelled"].filter((outcome) => row[outcome] > 0);
  return [
    ...others.map((outcome) => `${count(row[outcome])} ${outcome.replace("_", "-")}`),
    ...Object.entries(row.held_seconds ?? {}).map(([cause, seconds]) => `held ${duration(seconds * second)} (${words(cause)})`),
  ];
}

function bar(row, top, zone, now) {
  const opens = Date.parse(row.opens);
  const tone = row.by ? "operator" : row.backlog_left > 0 && !row.in_progress ? "warning" : "good";
  const title = [`${row.window}, ${zone.moment(opens, now)}: ${forwarded(row)}`, ending(row, zone), ...remarks(row)].join(", ");
  return h("div", { class: `night ${tone}${row.in_progress ? " unfinished" : ""}`, title },
    h("div", { style: { height: percent(row.forwarded / top) } }));
}

function chart(rows, zone, now) {
  const top = Math.max(...rows.map((row) => row.forwarded), 1);
  const since = zone.moment(Date.parse(rows.at(-1).opens), now);
  return h("div", { class: "chart", role: "img", "aria-label": `Up to ${count(top)} messages forwarded in each opening since ${since}` },
    h("div", { class: "y" }, [top, 0].map((value) => h("span", null, count(value)))),
    h("div", { class: "canvas nights" }, rows.toReversed().map((row) => bar(row, top, zone, now))),
    h("div", { class: "x" }, h("span", null, `since ${since}`)));
}

function cells(row, zone, now) {
  return [
    row.by ? badge("operator", `Operator's ${row.by}`) : quoted(row.window),
    zone.moment(Date.parse(row.opens), now),
    `${forwarded(row)}, ${rate(row.mean_rate)} msg/s`,
    [ending(row, zone), ...remarks(row)].join(", "),
  ];
}

/** @param {import("./row.js").Times} times */
export function historyPanel(s, times) {
  const { rows, error } = historyOf(s, times);
  const zone = zoneOf(s.timezone);
  const legend = rows?.length > 0 && h("p", { class: "muted" }, prose("An amber bar left a backlog. `bufferbridge history` lists every opening."));
  return panel("past", "Past openings", legend,
    error && h("p", { class: "message" }, "Cannot be read: ", quoted(error)),
    rows?.length > 0 && [
      chart(rows.slice(0, drawn), zone, times.now),
      table(["Window", "Opened", "Sent", "Outcome"], rows.slice(0, listed).map((row) => ({ cells: cells(row, zone, times.now) }))),
    ],
    !error && !rows?.length && h("p", { class: "muted" }, rows ? "None yet." : "Asking Temporal."));
}
