// All that is known of one scheduler.

import { backlogPanel } from "./backlog.js";
import { noticeCards, offerButtons, recentControls } from "./controls.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { historyPanel } from "./history.js";
import { lanesPanel } from "./lanes.js";
import { ratePanel } from "./rate.js";
import { badge, facts, pairsOf, panel, prose, quoted, unseen, when } from "./widgets.js";
import { windowsPanel } from "./windows.js";

function concern(s, { code, level, title, detail, advice }) {
  return h("li", { key: code, class: `card ${level}` },
    h("h3", null, unseen(`${level}: `), title),
    detail && h("p", null, quoted(detail)),
    advice && h("p", { class: "advice" }, prose(advice)),
    offerButtons(s, s.words.remedies?.[code]));
}

function errorsPanel(s, now) {
  const fault = (key, label, { at, message }) => h("li", { key },
    h("p", null, badge("quiet", label), " ", at && when(s, at, now)),
    h("p", { class: "message" }, quoted(message)));
  const faults = [
    s.last_error && fault("error", "Last error", s.last_error),
    s.refused && fault("refusal", "Refused", s.refused),
    ...(s.warnings ?? []).map((message, i) => fault(i, "Config warning", { message })),
  ].filter(Boolean);
  return panel("errors", "Errors and refusals", null,
    faults.length > 0 ? h("ul", null, faults) : h("p", { class: "muted" }, "None since the workflow was started."));
}

const pacePanel = ({ pace, words }) => pace && panel("pace", "What can lower the rate", null, facts(...pairsOf(words.links), ...pairsOf(words.shares)));

const rulesPanel = ({ words }) => words.rules && panel("rules", "Rules", null, facts(...pairsOf(words.rules)));

function countsPanel(s) {
  return panel("counts", "Since it was started", null, facts(
    ["Forwarded", count(s.counts.forwarded)],
    ["Dead-lettered", count(s.counts.dead_lettered)],
    ["Expired", s.counts.expired && count(s.counts.expired)],
    ["With no readable expiry", s.counts.expiry_unreadable && count(s.counts.expiry_unreadable)],
    ["Failed", `${count(s.counts.send_failures)} sends, ${count(s.counts.ack_failures)} acks`],
    ["Config", `generation ${s.generation}`],
    ...pairsOf(s.words.setup)));
}

/** @param {import("./row.js").Times} times */
export function details(s, times) {
  const { now } = times;
  const answered = s.generation > 0;
  const cards = [...(s.concerns ?? []).map((c) => concern(s, c)), ...noticeCards(s, now)];
  return h("div", { class: "details" },
    // The glance cuts a long reason short.
    /\n|.{100}/.test(s.reason) && !s.words.reason_has_card && h("p", { class: "reason" }, quoted(s.reason)),
    h("div", { key: "offers", class: "offers" }, offerButtons(s, s.words.offers)),
    cards.length > 0 && h("ul", { class: "cards" }, cards),
    h("div", { class: "panels" },
      answered && [windowsPanel(s, now), ratePanel(s, times)],
      (answered || !s.backlog.unknown) && backlogPanel(s, now),
      answered && [pacePanel(s), historyPanel(s, times), lanesPanel(s), rulesPanel(s), errorsPanel(s, now), recentControls(s, now), countsPanel(s)]),
    s.history_url && h("p", { class: "history" },
      h("a", { href: s.history_url, target: "_blank", rel: "noreferrer" }, "History in Temporal", unseen(", in a new tab"))));
}
