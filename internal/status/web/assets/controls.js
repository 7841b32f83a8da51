// What operators can ask of a scheduler, what they have asked, and its quota.

import { act } from "./actions.js";
import { h } from "./dom.js";
import { showCauses } from "./letters.js";
import { showFind, showKeys } from "./messages.js";
import { buttons, operatorButton } from "./offers.js";
import { panel, phrase, progress, quoted, table, when } from "./widgets.js";

const sheets = { find: showFind, keys: showKeys };

/** Draws the server's offers. */
export function offerButtons(s, offers = []) {
  return buttons(offers.map(({ label, ...given }) => {
    const props = { key: label, "data-action": given.action };
    return given.action === "letters"
      ? h("button", { type: "button", class: "button", onclick: () => showCauses(s), ...props }, label)
      : operatorButton(label, () => (sheets[given.action] ?? act)(s, given), props);
  }));
}

const signed = (by) => by && h("p", { class: "advice by" }, "by ", quoted(by));

export function noticeCards(s, now) {
  return (s.words.notices ?? []).map(({ name, tone, title, reason, by, done, total, text, offers }) => h("li", { key: name, class: `card ${tone}` },
    h("h3", null, title),
    reason && h("p", null, quoted(reason)),
    total > 0 && progress(title, done, total),
    h("p", { class: "advice" }, quoted(phrase(text, (at) => when(s, at, now)))),
    signed(by),
    offerButtons(s, offers)));
}

export function recentControls(s, now) {
  const records = (s.words.sent ?? []).map(({ at, name, reason, by, refusal }, i) => ({
    key: i,
    cells: [when(s, at, now), quoted(name), [quoted(reason), signed(by), refusal && h("p", { class: "refusal warning" }, quoted(refusal))]],
  }));
  return panel("controls", "Recent controls", null,
    records.length > 0 ? table(["When", "Signal", "Reason"], records.reverse()) : h("p", { class: "muted" }, "No operator has stepped in."));
}
