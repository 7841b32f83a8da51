// What a scheduler's past openings have forwarded, as a bar for each.

import { h } from "./dom.js";
import { count, percent, rate } from "./format.js";
import { historyOf } from "./history-feed.js";
import { badge, panel, phrase, prose, quoted, table } from "./widgets.js";
import { zoneOf } from "./zone.js";

const drawn = 30;
const listed = 3;

const forwarded = (row) => `${row.approximate ? "about " : ""}${count(row.forwarded)} forwarded`;

function outcome(row, zone) {
  const ending = phrase(row.ending, (at) => zone.moment(Date.parse(at), Date.parse(row.opens))).flat().filter(Boolean).join("");
  return [ending, ...(row.notes ?? [])].join(", ");
}

function bar(row, top, zone, now) {
  const opens = Date.parse(row.opens);
  const title = `${row.window}, ${zone.moment(opens, now)}: ${forwarded(row)}, ${outcome(row, zone)}`;
  return h("div", { class: `night ${row.tone}${row.in_progress ? " unfinished" : ""}`, title },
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
    outcome(row, zone),
  ];
}

/** @param {import("./row.js").Times} times */
export function historyPanel(s, times) {
  const { rows, error } = historyOf(s, times);
  const zone = zoneOf(s.timezone);
  const legend = rows?.length > 0 && h("p", { class: "muted" }, prose("Green left nothing, amber left a backlog, and grey is not known. `bufferbridge history` lists every opening."));
  return panel("past", "Past openings", legend,
    error && h("p", { class: "message" }, "Cannot be read: ", quoted(error)),
    rows?.length > 0 && [
      chart(rows.slice(0, drawn), zone, times.now),
      table(["Window", "Opened", "Sent", "Outcome"], rows.slice(0, listed).map((row) => ({ cells: cells(row, zone, times.now) }))),
    ],
    !error && !rows?.length && h("p", { class: "muted" }, rows ? "None yet." : "Asking Temporal."));
}
