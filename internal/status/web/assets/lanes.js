// A scheduler's lanes.

import { h } from "./dom.js";
import { rate } from "./format.js";
import { facts, marked, pairsOf, panel, quoted, table } from "./widgets.js";

export function lanesPanel(s) {
  const rows = s.lanes.map((lane, i) => ({
    key: lane.activity_id,
    cells: [`#${lane.lane}`, marked(s.words.lanes[i]), lane.state && `${rate(lane.rate)} msg/s`, quoted(lane.worker)],
  }));
  return panel("lanes", "Lanes", null,
    rows.length > 0 ? table(["Lane", "State", "Rate", "Worker"], rows) : h("p", { class: "muted" }, "None runs. Lanes start shortly before a window opens."),
    s.words.caps && facts(...pairsOf(s.words.caps)));
}
