// What lowers a window's rate, and how a budget is shared.

import { h } from "./dom.js";
import { rate } from "./format.js";
import { panel, quoted, table } from "./widgets.js";

function sharesTable({ name, rate: total, members }) {
  const terms = (m) => `priority ${m.priority}, weight ${m.weight}${m.min_rate ? `, at least ${rate(m.min_rate)} msg/s` : ""}`;
  return [
    h("p", { class: "advice" }, "Budget ", quoted(name), ` has ${rate(total)} msg/s for its members.`),
    table(["Member", "Sends", "Terms"], members.map((m) => ({ key: m.scheduler, cells: [quoted(m.scheduler), `${rate(m.rate)} msg/s`, terms(m)] }))),
  ];
}

export function pacePanel(s) {
  if (!s.pace) return null;
  const rows = s.words.links.map(({ label, text }) => ({ cells: [label, quoted(text)] }));
  return panel("pace", "What can lower the rate", null, table(["Cause", "Allows"], rows), s.pace.budget && sharesTable(s.pace.budget));
}
