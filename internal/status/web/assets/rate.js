// Plots the measured rate against the limit. The drawing stretches to any width; its labels are HTML.

import { h } from "./dom.js";
import { duration, minute, rate } from "./format.js";
import { panel, quoted, unseen } from "./widgets.js";

/** @typedef {{at: number, rate: number, allowed: number | null, after_gap?: boolean}} Sample */

const size = 1000;
const spans = [1, 2, 5, 10].map((n) => n * minute);

/** The sample of the latest read. There is none if the workflow could not be asked. */
function latest(s, readAt) {
  const sample = s.samples.at(-1);
  return sample?.at === readAt ? sample : null;
}

/** A round number above all the samples, whose half is round too. */
function ceiling(samples) {
  const highest = 1.1 * Math.max(...samples.map((s) => Math.max(s.rate, s.allowed ?? 0))) || 1;
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(highest, 1e-6)));
  return magnitude * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((n) => n * magnitude >= highest || n === 10);
}

/** Splits samples where nobody was looking, and leaves out those that keep rejects. */
function runs(samples, keep = () => true) {
  const all = [];
  samples.forEach((sample, i) => {
    if (!keep(sample)) return;
    if (i === 0 || sample.after_gap || !keep(samples[i - 1])) all.push([]);
    all.at(-1).push(sample);
  });
  return all;
}

/** @param {Sample[]} samples */
function plot(samples, until, span, top) {
  const x = (s) => Math.round(size * (1 - (until - s.at) / span));
  const y = (value) => Math.round(size * (1 - value / top));
  // A run of one sample has no length, and shows as the line's round cap.
  const line = (run) => `M${x(run[0])} ${y(run[0].rate)}${run.map((s) => `L${x(s)} ${y(s.rate)}`).join("")}`;
  const area = (run) => `${line(run)}V${size}H${x(run[0])}Z`;
  const steps = (run) => `M${x(run[0])} ${y(run[0].allowed)}${run.map((s) => `H${x(s)}V${y(s.allowed)}`).join("")}`;
  return h("svg", { class: "plot", viewBox: `0 0 ${size} ${size}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path", { class: "area", d: runs(samples).map(area).join("") }),
    h("path", { class: "measured", d: runs(samples).map(line).join("") }),
    h("path", { class: "limit", d: runs(samples, (s) => s.allowed > 0).map(steps).join("") }));
}

function against({ allowed }) {
  if (allowed === null) return "no limit";
  return allowed > 0 ? `limit ${rate(allowed)}` : "held";
}

/** @param {import("./row.js").Times} times */
export function rateCell(s, { readAt }) {
  const sample = latest(s, readAt);
  if (!sample) return h("div", { class: "cell rate" }, h("p", { class: "caption" }, "rate unknown"));
  const recent = s.samples.filter(({ at }) => at >= readAt - minute);
  return h("div", { class: "cell rate" },
    h("div", null,
      h("p", { class: sample.rate || sample.allowed !== 0 ? "figure" : "figure muted" }, unseen("Rate: "), rate(sample.rate), h("small", null, " msg/s")),
      h("p", { class: "caption" }, against(sample))),
    recent.some((r) => r.rate || r.allowed !== 0) && plot(recent, readAt, minute, ceiling(recent)));
}

/** @param {import("./row.js").Times} times */
export function ratePanel(s, { readAt }) {
  const sample = latest(s, readAt);
  const span = spans.find((length) => readAt - length <= (s.samples[0]?.at ?? readAt)) ?? spans.at(-1);
  const top = ceiling([...s.samples, { rate: 0 }]);
  const rates = s.samples.map((r) => r.rate);
  const range = rates.length > 0 ? `Between ${rate(Math.min(...rates))} and ${rate(Math.max(...rates))} messages a second of late` : "Not measured yet";
  const legend = sample && h("p", { class: "legend" },
    h("span", { class: "measured" }, `${rate(sample.rate)} msg/s`), " ", h("span", { class: sample.allowed > 0 ? "limit" : null }, against(sample)));
  return panel("rate", "Rate", legend,
    h("div", { class: "chart", role: "img", "aria-label": range },
      h("div", { class: "y" }, [top, top / 2, 0].map((value) => h("span", null, rate(value)))),
      h("div", { class: "canvas" }, plot(s.samples, readAt, span, top)),
      h("div", { class: "x" }, h("span", null, `${duration(span)} ago`), h("span", null, "last read"))),
    s.words.in_force && h("p", { class: "advice in-force" }, quoted(s.words.in_force)));
}
