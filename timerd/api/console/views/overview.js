// The first page: totals, lateness and rates, the next timers due, and the busiest callbacks.

import { call } from "../api.js";
import { chart } from "../chart.js";
import { fill, h } from "../dom.js";
import { bytes, compact, count, ownId, plural, span, targetName } from "../format.js";
import { card, faint, live, obstacleNote, target, tile, timeCell, timerLink } from "../components.js";
import { href } from "../route.js";
import { hasRole } from "../session.js";
import { daemonNow, quantile, stats } from "../stats.js";
import { table } from "../table.js";
import { byOldestDue, callbackColumns } from "./callbacks.js";

const ROWS = 7;
const RECENT_S = 60;
// The table is drawn each second, so a timer that is due sooner would fire while it is shown.
const SOON_MS = 1500;
// A page of a busy namespace is over in a moment, so one is loaded for each of these times ahead.
const AHEAD_MS = [2000, 3000, 4000, 5000];
const NEARLY_FULL = 0.85;

export function overviewPage(signal) {
  const lateness = chart({
    title: "Lateness",
    lines: [
      { key: "p50", label: "median", tone: "info" },
      { key: "p99", label: "p99", tone: "violet" },
    ],
    format: span,
    logarithmic: true,
    quiet: "No event has left since this page was opened.",
    signal,
  });
  const rates = chart({
    title: "Per second",
    lines: [
      { key: "scheduled", label: "scheduled", tone: "info" },
      { key: "delivered", label: "delivered", tone: "good" },
      { key: "failed", label: "failed", tone: "bad" },
    ],
    format: compact,
    quiet: "Measuring…",
    signal,
  });
  return [
    h("h1.unseen", {}, "Overview"),
    totals(signal),
    h("div.pair", {}, lateness, rates),
    ...(hasRole("read") ? [h("div.pair", {}, dueNext(signal), busiestCallbacks(signal))] : []),
  ];
}

function totals(signal) {
  const element = h("div.tiles");
  const show = () => {
    const now = stats.latest;
    if (!now) return fill(element, tile("Timers", "–", "Loading…"));
    const full = now.memoryUsedBytes / now.memoryLimitBytes;
    const dead = Number(now.deadLetters) > 0;
    fill(
      element,
      tile(
        "Timers",
        count(now.timers),
        `${count(now.series)} recurring · ${count(now.paused)} paused`,
      ),
      tile("In flight", count(now.inFlight), plural(now.subscribers, "subscriber")),
      tile("Delivered", count(now.outcomes.delivered ?? 0), "since start-up"),
      latenessTile(now),
      tile(
        "Dead letters",
        count(now.deadLetters),
        dead ? "out of attempts" : "none to look at",
        dead ? "bad" : "strong",
      ),
      tile(
        "Memory",
        bytes(now.memoryUsedBytes),
        `of ${bytes(now.memoryLimitBytes)} for the daemon`,
        full > NEARLY_FULL ? "bad" : "strong",
      ),
      diskTile(now),
    );
  };
  stats.addEventListener("change", show, { signal });
  show();
  return element;
}

function latenessTile({ latenessBoundsSeconds: bounds, latenessCounts: sinceStart }) {
  const recent = stats.points.filter(({ time }) => time > Date.now() / 1000 - RECENT_S);
  const counts = sinceStart.map((_, i) =>
    recent.reduce((sum, point) => sum + (point.counts?.[i] ?? 0), 0),
  );
  const lately = counts.some(Boolean);
  const p99 = quantile(0.99, bounds, lately ? counts : sinceStart);
  // The last bucket has no upper bound.
  const text = p99 === null ? "–" : `${p99 < bounds.at(-1) ? "" : "over "}${span(p99)}`;
  return tile("Lateness, p99", text, lately ? "in the last minute" : "since start-up");
}

/** Null for a daemon that stores nothing. */
function diskTile({ storeBytes, diskRoomBytes }) {
  if (diskRoomBytes === undefined)
    return Number(storeBytes) ? tile("Disk", bytes(storeBytes), "for the whole store") : null;
  const [used, room] = [Number(storeBytes), Number(diskRoomBytes)];
  const detail = room ? `room for ${bytes(room)} more` : "full: new timers are refused";
  return tile("Disk", bytes(used), detail, used >= NEARLY_FULL * (used + room) ? "bad" : "strong");
}

function dueNext(signal) {
  const rows = table({
    columns: [
      { title: "Timer", kind: "wide", cell: (timer) => timerLink(timer.id, ownId(timer)) },
      { title: "Target", kind: "medium", cell: (timer) => [target(timer), obstacleNote(timer)] },
      { title: "Due", kind: "number", cell: ({ deadline }) => timeCell(deadline) },
    ],
    key: ({ id }) => id,
    empty: () => (more ? "Loading…" : "No timer is still to come."),
  });
  // More are fetched than shown, to take the place of those that fire before the next load.
  const request = { state: "TIMER_STATE_WAITING", omitPayloads: true, explain: true, pageSize: 50 };
  const dueAt = ({ deadline }) => Date.parse(deadline);
  let timers = null;
  let more = false;
  const show = () => {
    if (timers && stats.latest)
      rows.show(timers.filter((timer) => dueAt(timer) > daemonNow() + SOON_MS).slice(0, ROWS));
  };
  const load = async (signal) => {
    let page = await call("List", request, signal);
    const found = [...page.timers];
    for (const aheadMs of AHEAD_MS) {
      if (!page.nextPageToken) break;
      const from = dueAt(found[0]) + aheadMs;
      if (dueAt(page.timers.at(-ROWS) ?? page.timers[0]) >= from) continue;
      page = await call("List", { ...request, deadlineFrom: new Date(from) }, signal);
      found.push(...page.timers);
    }
    timers = [...new Map(found.map((timer) => [timer.id, timer])).values()];
    more = Boolean(page.nextPageToken);
    show();
  };
  stats.addEventListener("change", show, { signal });
  const { problem } = live(load, signal);
  return card("Due next", h("a", { href: href("timers") }, "All timers"), problem, rows.element);
}

function busiestCallbacks(signal) {
  const { name, status, waiting, backlog, oldest } = callbackColumns;
  const rows = table({
    columns: [name, status, waiting, backlog, oldest],
    key: targetName,
    empty: "No callback has timers or subscribers.",
  });
  const partial = faint("");
  const load = async (signal) => {
    const request = { pageSize: 1000, quick: true };
    const { callbacks, nextPageToken } = await call("ListCallbacks", request, signal);
    rows.show(callbacks.sort((a, b) => byOldestDue(a, b) || b.waiting - a.waiting).slice(0, ROWS));
    fill(partial, nextPageToken ? "The busiest of the first 1,000" : "");
  };
  const { problem } = live(load, signal);
  return card(
    "Callbacks",
    [partial, h("a", { href: href("callbacks") }, "All callbacks")],
    problem,
    rows.element,
  );
}
