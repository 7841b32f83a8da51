// Small pieces that several parts of the page use.

import { h } from "./dom.js";
import { capital, percent, relative } from "./format.js";
import { zoneOf } from "./zone.js";

/** Sets commands in backquotes as code. It is for our own sentences, not for what a user or a server wrote. */
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", null, part) : part));

/** What a user or a server wrote. It may be long, have several lines, or run from right to left. */
export const quoted = (text) => text && h("bdi", { class: "quoted" }, text);

export const badge = (tone, ...content) => h("span", { class: `badge ${tone}` }, content);

/** A state, after a dot in its tone. */
export const marked = ({ tone, text }) => h("span", { class: `state ${tone}` }, h("span", { class: "dot" }), text);

/** Writes out one of the server's phrases. `time` writes the time that it may have in it. */
export const phrase = ({ before, at, after = "" }, time) => [prose(before), at && time(at), prose(after)];

/** Turns the server's rows into pairs for `facts`. */
export const pairsOf = (rows = []) => rows.map(({ label, text }) => [capital(label), quoted(prose(text))]);

export const unseen = (text) => h("span", { class: "unseen" }, text);

/** A time on the scheduler's clocks, and how far off it is. */
export function when(s, stamp, now) {
  const time = Date.parse(stamp);
  return h("time", { datetime: stamp }, zoneOf(s.timezone).namedMoment(time, now), " ", h("span", { class: "muted" }, `(${relative(time, now)})`));
}

export function panel(name, heading, aside, ...content) {
  return h("section", { key: name, class: `panel ${name}` }, h("header", null, h("h3", null, heading), aside), content);
}

/** Takes pairs of a term and its value, and leaves out those without a value. */
export function facts(...pairs) {
  return h("dl", { class: "facts" }, pairs.map(([term, value]) => value && h("div", null, h("dt", null, term), h("dd", null, value))));
}

/** On a narrow screen each row is a paragraph, so cells should make sense without their headings. */
export function table(headings, rows) {
  return h("table", null,
    h("thead", null, h("tr", null, headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", null, rows.map(({ key, cells }) => h("tr", { key }, cells.map((cell) => h("td", null, cell))))));
}

export function progress(label, done, total) {
  return h("div", { class: "progress", role: "progressbar", "aria-label": label, "aria-valuenow": done, "aria-valuemax": total },
    h("div", { style: { width: percent(Math.min(done / total, 1)) } }));
}
