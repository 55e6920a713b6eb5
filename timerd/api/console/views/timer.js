// The page of one timer id: the timer if it still exists, its dead letters and its history.

import { timerActions } from "../actions.js";
import { call } from "../api.js";
import { fill, h } from "../dom.js";
import {
  count,
  duration,
  enumWords,
  isSeries,
  offset,
  ownId,
  quoted,
  recurrence,
  visible,
  zoneTime,
} from "../format.js";
import {
  absolute,
  card,
  enumBadge,
  facts,
  heading,
  keyAndLabels,
  live,
  moment,
  payload,
  relative,
  target,
  timerLink,
} from "../components.js";
import { obstacleOf } from "../obstacles.js";
import { href, route } from "../route.js";
import { deadLetters } from "./dead-letters.js";
import { outcomes } from "./history.js";

const RUNS_SHOWN = 10;
const ENDED = "This run has ended. The history says how.";
const IN_BACKLOG = ", and waits its turn: the receiver is busy, or at a limit on its rate.";

export function timerPage(signal) {
  const { id } = route();
  // The id is shown only once the daemon has authorized this token.
  const title = h("span", {}, "Timer");
  const tools = h("div.aside");
  const outlook = h("div.outlook", {}, h("p.plain", {}, "Loading…"));
  const [details, content, past] = [h("div"), h("div"), h("div.stack")];
  const pair = h("div.pair", {}, card("Timer", null, details), card("Payload", null, content));
  pair.hidden = true;
  let name = id; // A retried run keeps the id of its series, also once it has finished.
  let tables = null;
  const changed = () => [refresh, ...tables.map((it) => it.refresh)].forEach((reload) => reload());

  const showPast = (timerId) => {
    tables = [outcomes(signal, timerId), deadLetters(() => ({ timerId }), signal)];
    fill(past, card("History", null, tables[0].element), card("Dead letters", null, tables[1].element));
  };
  const load = async (signal) => {
    const { timer, nextRuns, message } = await find(id, signal);
    if (timer) name = ownId(timer);
    const blocker = timer?.blockedBy && (await find(timer.blockedBy, signal)).timer;
    const request = { idPrefix: name, pageSize: RUNS_SHOWN, omitPayloads: true };
    const { timers } = await call("List", request, signal);
    const runs = timers.filter((other) => other.timerId === name && other.id !== id);
    fill(title, h("span.id", {}, visible(name)));
    fill(tools, timer && timerActions(timer, changed));
    fill(
      outlook,
      timer ? prospects(timer, blocker) : h("p.plain", {}, ...(name === id ? gone(message) : [ENDED])),
      runs.map(otherRun),
    );
    pair.hidden = !timer;
    fill(details, timer && describe(timer, nextRuns));
    fill(content, timer && payload(timer.payload));
    if (!tables) showPast(name);
  };
  const { problem, refresh } = live(load, signal);
  return [heading(title, tools), problem, outlook, pair, past];
}

const find = (id, signal) =>
  call("Get", { id, explain: true }, signal).catch((error) => {
    if (error.code === "NOT_FOUND") return error;
    throw error;
  });

/** Whether it will go out, and all that stands in its way. */
function prospects(timer, blocker) {
  const paused = timer.state === "TIMER_STATE_PAUSED" && "it is paused";
  const causes = [paused, obstacleOf(timer)].filter(Boolean).join(", and ");
  const is = (state) => timer.state === `TIMER_STATE_${state}`;
  const lines = [
    is("IN_FLIGHT") && h("p.info", {}, "An attempt is out now."),
    causes && h("p.bad", {}, `As things stand, it will not go out: ${causes}.`),
    is("DUE") && !causes && h("p.warn", {}, "It fell due ", relative(timer.deadline), IN_BACKLOG),
    is("BLOCKED") && h("p.warn", {}, ...blockage(timer, blocker)),
    is("RETRYING") &&
      h("p.warn", {}, "Its last attempt failed. The next is due ", relative(timer.nextAttempt), "."),
  ].filter(Boolean);
  return lines.length ? lines : h("p.good", {}, "Nothing stands in its way.");
}

function blockage({ key }, blocker) {
  if (!blocker) return [`It waits for its turn under the limits of the key ${quoted(key)}.`];
  const error = blocker.lastError && ` Its last error: ${visible(blocker.lastError)}`;
  return [
    "It is blocked behind ",
    timerLink(blocker.id, ownId(blocker)),
    `, which has the key ${quoted(key)} and is ${enumWords(blocker.state)}.${error}`,
  ];
}

const otherRun = ({ id, deadline, state }) =>
  h(
    "p.info",
    {},
    h("a", { href: href("timer", { id }) }, "An earlier run"),
    ", due at ",
    absolute(deadline),
    `, is unfinished and ${enumWords(state)}.`,
  );

/** The daemon's message ends in what became of the timer, if the history has that. */
function gone(message) {
  const [, ending, time] = message.match(/: it ([^:]+) at ([\dT:-]+Z)$/) ?? [];
  return ending
    ? [`No timer has this id now. It ${ending} at `, absolute(time), "."]
    : ["No timer has this id now. It has finished, was cancelled, or never existed."];
}

function describe(timer, nextRuns) {
  const optional = (value, show) => value && show(value);
  const series = isSeries(timer);
  const run = (time) => h("span.line", {}, `${zoneTime(time, timer.timezone)} · `, relative(time));
  return facts({
    State: enumBadge(timer.state),
    Target: target(timer),
    ...keyAndLabels(timer),
    Deadline: optional(timer.deadline, moment),
    Runs: timer.timerId ? "once, as one run of this timer" : timer.description || recurrence(timer),
    Rule: (timer.cron || timer.rrule) && recurrence(timer),
    "Next runs": nextRuns.length > 0 && nextRuns.map(run),
    Offset: offset(timer.offset),
    Owner: visible(timer.owner),
    "Runs so far":
      series && count(timer.runs) + (Number(timer.maxRuns) ? ` of ${count(timer.maxRuns)}` : ""),
    Until: optional(timer.until, moment),
    Jitter: optional(timer.jitter, duration),
    "Missed runs": series && (timer.catchUp ? "each is delivered" : "fold into one event"),
    "Runs at once": timer.maxConcurrent > 1 && count(timer.maxConcurrent),
    "Max lateness": optional(timer.maxLateness, duration),
    "Max wait": optional(timer.maxWait, duration),
    Attempts: optional(timer.attempts, count),
    "Next attempt": optional(timer.nextAttempt, moment),
    "Last error": visible(timer.lastError),
    Retries: optional(timer.retry, describeRetry),
    Headers: timer.headerNames.join(", "),
  });
}

const describeRetry = ({ maxAttempts, minBackoff, maxBackoff }) =>
  [
    maxAttempts && `attempts: ${maxAttempts < 0 ? "unlimited" : count(maxAttempts)}`,
    minBackoff && `backoff from ${duration(minBackoff)}`,
    maxBackoff && `backoff up to ${duration(maxBackoff)}`,
  ]
    .filter(Boolean)
    .join(", ");
