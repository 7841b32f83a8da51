// The one dialog, in which an operator acts and reads messages. On a phone it fills the screen.

import { h, patch } from "./dom.js";
import { capital } from "./format.js";
import { ask } from "./server.js";
import { prose, quoted } from "./widgets.js";

const dialog = document.getElementById("sheet");

/** @type {{title: string, draw: () => import("./dom.js").Child, back?: () => void, calls: AbortController, busy?: string, error?: string} | null} */
let shown = null;
let opened = 0;

export function drawSheet() {
  if (!shown) return;
  patch(dialog, [
    h("header", null,
      h("h2", { id: "sheet-title", tabindex: -1 }, quoted(shown.title)),
      shown.back && h("button", { type: "button", class: "button back", onclick: shown.back }, "Back"),
      h("button", { type: "button", class: "button close", onclick: closeSheet }, "Close")),
    // A new key gives each sheet empty fields.
    h("div", { key: opened, class: "content" }, shown.draw()),
    h("p", { class: "busy muted", role: "status" }, shown.busy && `${capital(shown.busy)}…`),
    problem(shown.error),
  ]);
}

/** Shows a sheet in place of any other. `back` shows the one that it came from. */
export function openSheet(title, draw, back) {
  shown?.calls.abort();
  shown = { title, draw, back, calls: new AbortController() };
  opened++;
  drawSheet();
  if (!dialog.open) dialog.showModal();
  focusSheet();
}

export function focusSheet() {
  (dialog.querySelector(".content input") ?? dialog.querySelector("h2"))?.focus();
}

export const closeSheet = () => dialog.close();

dialog.addEventListener("close", () => {
  if (dialog.open) return;
  shown?.calls.abort();
  shown = null;
  patch(dialog, []);
});

/** Asks the desk on behalf of the sheet, which shows the progress and any error. `use` is called only with an answer. */
export async function load(route, question, use, busy = "reading") {
  const sheet = shown;
  if (sheet.busy) return;
  const show = (state) => {
    Object.assign(sheet, state);
    drawSheet();
  };
  show({ busy, error: "" });
  try {
    const answer = await ask(route, question, sheet.calls.signal, (progress) => show({ busy: progress }));
    sheet.busy = "";
    if (sheet === shown) use(answer);
    drawSheet();
  } catch (error) {
    const doubt = route === "do" && error.cause ? ", so it may or may not be done: look at the scheduler before you try again" : "";
    show({ busy: "", error: error.message + doubt, ...(doubt && { draw: () => null }) }); // A second tap could do it twice.
  }
}

export const problem = (text) => h("div", { role: "alert" }, text && h("p", { class: "card trouble" }, quoted(capital(text))));

export const remarks = (texts) => texts?.length > 0 && h("ul", { class: "remarks" }, texts.map((text) => h("li", null, quoted(text))));

/** `submit` gets the values by their names: a number from a field for one, true from a box, and none from an empty field. */
export function form(key, submit, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    const filled = [...event.target.elements].filter((e) => e.name && (e.type === "checkbox" || e.type === "radio" ? e.checked : e.value !== ""));
    submit(Object.fromEntries(filled.map((e) => [e.name, { checkbox: true, number: e.valueAsNumber }[e.type] ?? e.value])));
  };
  return h("form", { key, onsubmit }, content);
}

export function field(label, props, hint) {
  return h("label", { class: "field" }, h("span", null, label),
    h("input", { autocomplete: "off", autocapitalize: "none", spellcheck: "false", ...props }),
    hint && h("small", null, hint));
}

export function box(label, name, checked) {
  return h("label", { class: "box" }, h("input", { type: "checkbox", name, checked: checked ? "" : null }), h("span", null, prose(label)));
}
