// The status badge and banner, which say whether the page is current. Reloads it after an outage.

import { callWithin } from "./api.js";
import { byId, fill } from "./dom.js";
import { sentence, span } from "./format.js";
import { changes, polls, refreshAll } from "./poll.js";
import { route } from "./route.js";
import { stats } from "./stats.js";

const TICK_MS = 250;
const CURRENT_MS = 4500;
const PROBE_TIMEOUT_MS = 2000;
const OUT_OF_DATE = "What you see may be out of date.";

/** The poll whose failure means that the daemon is down. Null while nobody is signed in. */
let heartbeat = null;
let interrupted = false;
let probing = false;

export function setHeartbeat(poll) {
  heartbeat = poll;
  interrupted = false;
  showStatus();
}

function status() {
  if (!heartbeat) return ["Signed out", "plain"];
  const { error, loadedAt } = heartbeat;
  if (error) {
    const word = error.code === "UNAVAILABLE" ? "Offline" : "Refused";
    const why = heartbeat.overdue ? `${sentence(error.message)} ${OUT_OF_DATE}` : error.message;
    return [word, "bad", why];
  }
  const shown = [heartbeat, ...[...polls].filter((poll) => !poll.background)];
  if (shown.some((poll) => poll.overdue))
    return ["Stale", "bad", `Waiting for the daemon. ${OUT_OF_DATE}`];
  if (!loadedAt || !stats.latest) return ["Connecting", "plain"];
  if (stats.latest.daemonPaused)
    return ["Paused", "warn", "This daemon was started with --paused, and fires nothing."];
  if (stats.latest.clockHeld)
    return ["Held", "warn", "The clock has jumped over a day ahead. Nothing fires for a minute."];
  const times = shown.filter((poll) => poll.loadedAt && !poll.error).map((poll) => poll.loadedAt);
  const ageMs = performance.now() - Math.min(...times);
  return ageMs > CURRENT_MS ? [`${span(Math.round(ageMs / 1000))} old`, "warn"] : ["Live", "good"];
}

function showStatus() {
  const [word, tone, explanation = ""] = status();
  byId("status").className = `badge ${tone}`;
  fill(byId("status"), word);
  byId("banner").hidden = !explanation;
  fill(byId("banner"), explanation);
  document.body.classList.toggle("stale", explanation.endsWith(OUT_OF_DATE));
}

/** Finds the end of an outage sooner than the polls, whose timeouts are long to suit slow loads. */
async function probe() {
  if (heartbeat?.overdue && route().namespace) interrupted = true;
  if (!interrupted || probing) return;
  probing = true;
  try {
    await callWithin(PROBE_TIMEOUT_MS, "Stats", {});
    interrupted = false;
    refreshAll();
  } catch ({ code }) {
    if (code === "PERMISSION_DENIED") interrupted = false;
    await new Promise((resolve) => setTimeout(resolve, 2 * TICK_MS));
  }
  probing = false;
}

changes.addEventListener("change", showStatus);
document.addEventListener("visibilitychange", showStatus);
setInterval(() => {
  showStatus();
  if (!document.hidden) probe();
}, TICK_MS);
