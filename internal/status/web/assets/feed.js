// Polls the server while the page is in view. The server reads Temporal only when it is asked.

import { readSession, session } from "./server.js";

/**
 * @typedef {object} Feed Times are Unix milliseconds, on the server's clock.
 * @property {object[]} schedulers as in view.go, the most urgent first
 * @property {{tone: string, text: string}} headline sums them up
 * @property {number} now
 * @property {number} readAt is 0 until Temporal has answered
 * @property {boolean} stale
 * @property {string} error is why the server cannot read
 * @property {string[]} fileErrors are why config files were not applied
 * @property {number} fileErrorCount also counts those that fileErrors leaves out
 * @property {string} ended is the farewell of a process that has ended as it was meant to
 * @property {boolean} lost tells that the server itself does not answer
 */

const pollEvery = 1000;
const pollTimeout = 8000;
const samplesKeptFor = 10 * 60_000;

function withEarlierSamples(schedulers, earlier, readAt) {
  const samples = new Map(earlier.map((s) => [s.scheduler, s.samples]));
  return schedulers.map((s) => {
    const added = s.samples ?? [];
    const until = added[0]?.at ?? Infinity;
    const kept = (samples.get(s.scheduler) ?? []).filter(({ at }) => at < until && at >= readAt - samplesKeptFor);
    return { ...s, samples: kept.concat(added) };
  });
}

/** @param {(feed: Feed) => void} show is called at once, and after every poll */
export function follow(show) {
  const feed = { schedulers: [], readAt: 0, stale: false, error: "", fileErrors: [], fileErrorCount: 0, lost: false, ended: "" };
  let skew = 0;
  let farewell = "";
  const tell = () => show({ ...feed, now: Date.now() + skew });

  async function poll() {
    try {
      if (!session.role || feed.lost) await readSession(); // A process that comes back may have another token.
      if (session.role === "nobody") return;
      const response = await fetch(`view.json?after=${feed.readAt}`, { signal: AbortSignal.timeout(pollTimeout) });
      if (response.status === 401) await readSession();
      if (!response.ok) throw new Error(response.statusText);
      const view = await response.json();
      skew = view.now - Date.now();
      farewell = view.farewell ?? "";
      if (view.schedulers) {
        feed.schedulers = withEarlierSamples(view.schedulers, feed.schedulers, view.read_at);
        feed.headline = view.headline;
        feed.readAt = view.read_at;
      }
      // A server that has just started may have nothing newer than what is on show.
      const outdated = feed.readAt > 0 && !view.read_at;
      Object.assign(feed, {
        stale: view.stale || outdated, error: view.error ?? "", lost: false,
        fileErrors: view.file_errors ?? [], fileErrorCount: view.file_error_count ?? 0,
      });
    } catch (error) {
      Object.assign(feed, { stale: true, error: "", lost: true, ended: error.name === "TimeoutError" ? "" : farewell });
    }
  }

  async function loop() {
    if (document.hidden) {
      // The tab's title must not go on saying that all is well.
      feed.stale = feed.readAt > 0;
      tell();
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
      tell();
    }
    await poll();
    if (!feed.ended) setTimeout(loop, pollEvery);
    tell();
  }

  tell();
  loop();
}
