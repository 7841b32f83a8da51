// Where one message is, and which tenants wait.

import { act } from "./actions.js";
import { h } from "./dom.js";
import { count, plural, words } from "./format.js";
import { buttons, operatorButton } from "./offers.js";
import { nonce } from "./server.js";
import { field, form, load, openSheet, remarks } from "./sheet.js";
import { badge, prose, quoted, when } from "./widgets.js";

export function showFind(s) {
  let findings;
  const search = ({ text }) => {
    findings = null;
    load("find", { scheduler: s.scheduler, nonce: nonce(), text }, (answer) => { findings = answer; }, "searching");
  };
  const line = ({ state, source_id, place, detail }) => h("li", null,
    h("p", null, badge(state === "dead" ? "warning" : "quiet", words(state)), " ", quoted(source_id)),
    h("p", null, quoted(detail)),
    h("p", { class: "advice" }, quoted(place)));
  openSheet(`Find a message: ${s.scheduler}`, () => [
    form("find", search,
      field("Its key or id", { name: "text", required: "" }),
      buttons(h("button", { class: "button primary" }, "Find"))),
    h("div", { id: "findings", "aria-live": "polite" }, findings && [h("ul", { class: "entries" }, findings.found?.map(line)), remarks(findings.remarks)]),
  ]);
}

export function showKeys(s) {
  let list;
  const offer = (label, action, key) => operatorButton(label, () => act(s, { action, key }, () => showKeys(s)), { "data-action": action });
  const line = ({ key, waiting, full, oldest, state, until, reason }) => h("li", { key },
    h("p", null, h("strong", null, quoted(key)), ` ${count(waiting)} waiting `,
      full && badge("warning", "full"), " ", state && badge({ paused: "operator", held: "warning" }[state] ?? "quiet", words(state))),
    h("p", { class: "advice" }, oldest && ["due since ", when(s, oldest, Date.now())], until && [oldest && "; ", "until ", when(s, until, Date.now())]),
    reason && h("p", null, quoted(reason)),
    buttons((state === "paused" || state === "held") && offer("Resume", "resume_key", key), state !== "paused" && offer("Pause", "pause_key", key),
      waiting > 0 && offer("Cancel its messages", "cancel", key)));
  const section = (id, heading, keys) => keys?.length > 0 && [h("h3", null, heading), h("ul", { id, class: "entries" }, keys.map(line))];
  openSheet(`Tenants: ${s.scheduler}`, () => list && [
    h("p", { class: "figure" }, `${plural(list.keys, "key")} with messages waiting`),
    buttons(offer("Pause another", "pause_key")),
    section("held", "Paused or held", list.held),
    section("largest", "Largest", list.largest?.filter(({ key }) => !list.held?.some((held) => held.key === key))),
    h("p", { class: "advice" }, prose("`bufferbridge keys` lists more.")),
  ]);
  load("keys", { scheduler: s.scheduler }, (answer) => { list = answer; });
}
