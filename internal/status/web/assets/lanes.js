// A scheduler's lanes.

import { h } from "./dom.js";
import { duration, rate, words } from "./format.js";
import { panel, prose, quoted, table } from "./widgets.js";

const tones = {
  forwarding: "good",
  cannot_connect: "trouble", buffer_failing: "trouble", target_failing: "trouble", degraded: "trouble",
  stuck: "trouble", limiter_holding: "trouble",
  limiter_failing: "warning", silent: "warning", throttled: "warning", held: "warning",
};

function cells(lane, now) {
  const state = h("span", { class: `state ${tones[lane.state] ?? "quiet"}` }, h("span", { class: "dot" }), words(lane.state ?? "waiting for a worker"));
  const silence = lane.state === "silent" && ` for ${duration(now - Date.parse(lane.last_heartbeat))}`;
  const role = lane.ahead ? [" for ", quoted(lane.window)] : lane.dismissed && ", told to end";
  return [`#${lane.lane}`, [state, silence || role], lane.state && `${rate(lane.rate)} msg/s`, quoted(lane.worker)];
}

export function lanesPanel(s, now) {
  return panel("lanes", "Lanes", null,
    s.lanes.length > 0
      ? table(["Lane", "State", "Rate", "Worker"], s.lanes.map((lane) => ({ key: lane.activity_id, cells: cells(lane, now) })))
      : h("p", { class: "muted" }, "None runs. Lanes start a few seconds before a window opens."),
    s.capped_by_lanes && h("p", { class: "advice" }, prose("The lanes cap the rate, not the limit. Raise `lanes`, unless the workers' CPU or the brokers are busy.")),
    s.capped_by_order && h("p", { class: "advice" }, prose("The order caps the rate, not the limit: each key or partition has one request in flight. More keys, or a looser `ordering`, raise it.")),
    s.capped_by_max_in_flight && h("p", { class: "advice" }, prose("The target's `max_in_flight` caps the rate, not the limit. Raise it if the target can take more.")),
    s.idle_workers && h("p", { class: "advice" }, "No lane of this scheduler runs on ", quoted(s.idle_workers.join(", ")), "."));
}
