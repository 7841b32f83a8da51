// Takes an operator through an action: its form, what it will do, a reason, and what came of it.

import { h } from "./dom.js";
import { capital } from "./format.js";
import { nonce } from "./server.js";
import { box, drawSheet, field, focusSheet, form, load, openSheet, remarks } from "./sheet.js";
import { prose, quoted } from "./widgets.js";

const length = (o, hint) => field("For how long", { name: "for", value: o.for, placeholder: "such as 30m, 2h or 1d", required: hint ? null : "" }, hint);

const rate = (o, hint) => field("Messages a second",
  { name: "rate", value: o.rate, type: "number", step: "any", min: 0.000001, inputmode: "decimal", required: hint ? null : "" }, hint);

const hasKeys = (s) => s.words.offers?.some(({ action }) => action === "keys");

const untilResumed = "Leave it empty to pause until someone resumes it.";
const shorten = (o) => box("Shorten a longer pause", "shorten", o.shorten);

/** Each action has the words of its button. `fields` draws its form from what has been given so far. */
const actions = {
  pause: {
    verb: "Pause",
    fields: (o, s) => [
      length(o, untilResumed),
      s.pause && shorten(o),
      s.backlog.retention_seconds > 0 && box("Even if the broker deletes messages meanwhile (`--accept-retention-loss`)", "accept_retention_loss", o.accept_retention_loss),
    ],
  },
  resume: { verb: "Resume" },
  override: {
    verb: "Override",
    fields: (o) => [rate(o), length(o), box("Outside the windows too", "open", o.open), box("Ignore backpressure", "ignore_backpressure", o.ignore_backpressure)],
  },
  end_override: { verb: "End the override" },
  release: {
    verb: "Release",
    fields: (o) => [
      field("How many messages", { name: "count", value: o.count, type: "number", min: 1, inputmode: "numeric", required: "" }),
      rate(o, "Leave it empty for the window's rate."),
    ],
  },
  skip: { verb: "Skip" },
  redrive: { verb: "Redrive", fields: (o) => box("Send them even if they have expired", "ignore_expiry", o.ignore_expiry) },
  discard: { verb: "Discard", final: true },
  pause_key: { verb: "Pause the tenant", fields: (o) => [field("Key", { name: "key", value: o.key, required: "" }), length(o, untilResumed), shorten(o)] },
  resume_key: { verb: "Resume the tenant" },
  cancel: {
    verb: "Cancel messages",
    final: true,
    fields: (o, s) => [
      hasKeys(s) && field("Key", { name: "key", value: o.key }, "Leave it empty for all tenants."),
      field("Only those where", { name: "where", value: o.where, placeholder: "body.campaign == 'spring'", required: hasKeys(s) ? null : "" }, prose("An expression. `true` is for all.")),
    ],
  },
};

/**
 * @param {object} given is the action, with what is known of it already
 * @param {() => void} [back] shows the sheet that the action came from
 */
export function act(s, given, back) {
  const { verb, fields, final } = actions[given.action];
  const title = `${verb}: ${s.scheduler}`;

  function fillIn(values) {
    const draw = () => form("fields", (typed) => {
      const { action, choose } = given;
      review({ action, choose, ...typed });
    }, fields(values, s), h("div", { class: "buttons" }, h("button", { class: "button primary" }, "Review")));
    openSheet(title, draw, back);
  }

  function review(values) {
    let plan;
    const confirm = ({ reason }) => load("do", { ...plan.order, reason }, report, "waiting for it to take effect");
    openSheet(title, () => plan && [
      h("p", { id: "intent", class: `card ${final ? "warning" : "operator"}` }, quoted(plan.text)),
      remarks(plan.remarks),
      plan.order && form("confirm", confirm,
        field("Reason", { name: "reason", required: "", maxlength: 300, autocapitalize: "sentences", "aria-describedby": "intent" }, "Everyone who can read this page sees it."),
        h("div", { class: "buttons" }, h("button", { class: `button primary${final ? " final" : ""}` }, verb))),
    ], fields ? () => fillIn(values) : back);
    load("plan", { ...values, scheduler: s.scheduler, nonce: nonce() }, (answer) => {
      plan = answer;
      drawSheet();
      focusSheet();
    }, "working out what it would do");
  }

  function report(outcome) {
    openSheet(title, () => [
      h("div", { id: "outcome", class: `card ${outcome.in_effect ? "good" : "warning"}` },
        h("h3", null, outcome.in_effect ? "In effect" : "Not in effect yet"), h("p", null, quoted(capital(outcome.text)))),
      remarks(outcome.remarks),
    ], back && (() => back(true)));
  }

  if (fields) {
    fillIn(given);
  } else {
    review(given);
  }
}
