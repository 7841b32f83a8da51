// A scheduler's dead letters: their causes, the letters of one cause, and one letter.

import { act } from "./actions.js";
import { h } from "./dom.js";
import { capital, count, plural } from "./format.js";
import { buttons, operatorButton } from "./offers.js";
import { nonce } from "./server.js";
import { load, openSheet, remarks } from "./sheet.js";
import { facts, quoted, when } from "./widgets.js";

/** Each sheet's `back` is called with true if letters may have gone, so that they are counted again. */
function taking(s, choose, what, back) {
  return ["redrive", "discard"].map((action) => {
    const label = `${capital(action)} ${what}`;
    return operatorButton(label, () => act(s, { action, choose }, (changed) => (changed === true ? showCauses(s) : back())), { "data-action": action });
  });
}

const link = (label, onclick, props) => h("button", { type: "button", class: "button", onclick, ...props }, label);

export function showCauses(s, census = { scheduler: s.scheduler, nonce: nonce() }) {
  let page;
  const again = () => showCauses(s, census);
  const line = (cause) => h("li", { key: cause.cause },
    h("p", null, h("strong", null, count(cause.count)), " × ", quoted(cause.cause)),
    h("p", { class: "advice" }, "the newest: ", when(s, cause.newest, Date.now())),
    buttons(link("List them", () => showLetters(s, { ...census, cause: cause.cause }, again), { "data-action": "list" }),
      cause.choice && taking(s, cause.choice, "these", again)));
  openSheet(`Dead letters: ${s.scheduler}`, () => [
    page && h("p", { id: "waiting", class: "figure" }, capital(page.summary)),
    remarks(page?.remarks),
    buttons(link("Count again", () => showCauses(s)), page?.causes?.length > 1 && taking(s, undefined, "all", again)),
    h("ul", { class: "entries" }, page?.causes?.map(line)),
  ]);
  load("letters", census, (answer) => { page = answer; });
}

function showLetters(s, request, back) {
  let page;
  const again = () => showLetters(s, request, back);
  const line = (letter) => h("li", null,
    h("p", null, quoted(letter.source_id)),
    h("p", { class: "advice" }, when(s, letter.time, Date.now()), `, ${plural(letter.size, "byte")}`),
    buttons(link("Open", () => showLetter(s, request, letter, again), { "data-action": "open" })));
  openSheet(`Dead letters: ${s.scheduler}`, () => page && [
    h("p", { class: "message" }, quoted(request.cause)),
    page.letters ? h("ul", { class: "entries compact" }, page.letters.map(line)) : h("p", { class: "muted" }, "There are no more."),
    buttons(page.next && link("Older", () => showLetters(s, page.next, again), { "data-action": "older" })),
  ], back);
  load("letters", request, (answer) => { page = answer; });
}

function showLetter(s, request, letter, back, reveal) {
  let opened;
  const { source_id, time } = letter;
  const again = () => showLetter(s, request, letter, back);
  const text = (id, heading, content) => [h("h3", null, heading), content ? h("pre", { id, tabindex: 0 }, content) : h("p", { class: "muted" }, "None.")];
  openSheet(`A dead letter: ${s.scheduler}`, () => [
    facts(["Id", quoted(source_id)], ["Died", when(s, time, Date.now())], ["Reason", quoted(letter.reason || request.cause)],
      ["Size", plural(letter.size, "byte")], ["Damaged", letter.unfit && "It cannot be redriven."]),
    buttons(taking(s, { source_id, since: time, until: time }, "it", again)),
    buttons(!reveal && operatorButton("Show its keys, body and answer", () => showLetter(s, request, letter, back, true), { "data-action": "reveal" })),
    opened && [text("keys", "Keys", opened.keys.join("\n")), text("answer", "The endpoint's answer", opened.answer), text("body", "Body", opened.body)],
  ], back);
  if (reveal) load("letter", { scheduler: s.scheduler, nonce: request.nonce, before: request.before, source_id, time }, (answer) => { opened = answer; });
}
