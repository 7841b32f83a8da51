// Fetches the history of the schedulers whose details are on show. Each fetch is a query to Temporal, so a history is
// fetched again only while it can have changed.

import { minute, second } from "./format.js";

const refreshInProgress = 5 * second;
/** An opening can come and go while the tab is hidden, or between two reads. */
const refreshOtherwise = 5 * minute;

/** @type {Map<string, {rows?: object[], error?: string, askedAt: number, version: string, pending: boolean}>} by scheduler */
const histories = new Map();

let changed = () => {};

export function onHistory(listener) {
  changed = listener;
}

async function load(name, history) {
  try {
    const response = await fetch(`history.json?scheduler=${encodeURIComponent(name)}`, { signal: AbortSignal.timeout(15 * second) });
    const { rows = [], error } = await response.json();
    Object.assign(history, error ? { error } : { rows, error: "" });
  } catch {
    history.error = "the process that serves this page did not answer";
  }
  history.pending = false;
  changed();
}

/** Returns what is known of a scheduler's history, and asks for more if that is due. */
export function historyOf(s, { now, stale }) {
  if (!histories.has(s.scheduler)) histories.set(s.scheduler, {});
  const history = histories.get(s.scheduler);
  const version = `${s.state} ${s.window} ${s.opens} ${s.lanes.length} ${s.controls?.at(-1)?.at} ${s.release?.forwarded} ${s.release?.ended}`;
  const changing = history.error || s.state === "open" || history.rows?.some((row) => row.in_progress && Date.parse(row.closes) < now);
  const due = version !== history.version || now - history.askedAt >= (changing ? refreshInProgress : refreshOtherwise);
  if (due && !history.pending && !stale) {
    Object.assign(history, { version, askedAt: now, pending: true });
    load(s.scheduler, history);
  }
  return history;
}
