// When a scheduler's messages may leave.

import { choices, choose } from "./choices.js";
import { h } from "./dom.js";
import { count, duration, relative, second } from "./format.js";
import { allowance, smallTimeline, spans, timeline } from "./timeline.js";
import { badge, panel, phrase, quoted, table } from "./widgets.js";
import { zoneOf } from "./zone.js";

const listed = 4;

/**
 * Joins the days of an all-day window, unless each has a quota of its own.
 * @returns {import("./timeline.js").Opening[]}
 */
function openingsOf(s) {
  const openings = [];
  for (const o of s.openings ?? []) {
    const [from, to, last] = [Date.parse(o.opens), Date.parse(o.closes), openings.at(-1)];
    if (last?.to === from && last.window === o.window && o.quota === undefined && last.quota === undefined) {
      Object.assign(last, { to, stays_open: o.stays_open });
    } else {
      openings.push({ ...o, from, to });
    }
  }
  return openings;
}

export function windowsCell(s, now) {
  const time = (stamp) => `${zoneOf(s.timezone).namedMoment(Date.parse(stamp), now)}, ${relative(Date.parse(stamp), now)}`;
  return h("div", { class: "cell windows" }, smallTimeline(s, openingsOf(s), now), h("p", { class: "caption" }, phrase(s.words.next, time)));
}

/** The widest span on which the next opening is more than a sliver. */
function fittingSpan([next], now) {
  return next && spans.find(({ ahead }) => next.to - next.from >= ahead / 100 && next.from - now < ahead)
    || next && spans.findLast(({ ahead }) => next.from - now < ahead)
    || spans[0];
}

function cells(s, o, now) {
  const zone = zoneOf(s.timezone);
  const begun = o.from <= now;
  const endless = o.stays_open || begun && s.state === "open" && !s.closes;
  const bounds = [
    allowance(o),
    o.quota > 0 && `${count(o.quota)} left`,
    o.warm_up_seconds && `${duration(o.warm_up_seconds * second)} warm-up`,
  ];
  return [
    o.by_operator ? badge("operator", `Operator's ${o.window}`) : quoted(o.window),
    endless ? `all day${begun ? "" : `, from ${zone.moment(o.from, now)}`}` : `${zone.moment(o.from, now)} – ${zone.moment(o.to, begun ? now : o.from)}`,
    begun ? h("strong", null, o.quota === 0 ? "has begun" : "now") : relative(o.from, now),
    bounds.filter(Boolean).join(", "),
  ];
}

export function windowsPanel(s, now) {
  const openings = openingsOf(s);
  const coming = openings.filter((o) => o.to > now);
  const span = spans.find(({ label }) => label === choices.zoom.get(s.scheduler)) ?? fittingSpan(coming, now);
  const button = ({ label }) => h("button",
    { type: "button", "aria-pressed": label === span.label, onclick: () => choose((c) => c.zoom.set(s.scheduler, label)) }, label);
  return panel("windows", ["Windows", h("span", { class: "zone" }, ` in ${zoneOf(s.timezone).name}`)],
    h("div", { class: "switch", role: "group", "aria-label": "Time ahead" }, spans.map(button)),
    timeline(s, openings, span, now),
    coming.length > 0
      ? table(["Window", "Open", "Begins", "Allows"], coming.slice(0, listed).map((o) => ({ key: o.from, cells: cells(s, o, now) })))
      : h("p", { class: "muted" }, "Nothing opens in the next 48 hours."));
}
