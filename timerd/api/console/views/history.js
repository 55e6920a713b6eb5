// The page that lists what became of events, newest first.

import { fill, h } from "../dom.js";
import { count, span } from "../format.js";
import {
  enumFilter,
  filterOf,
  filters,
  keyAndLabelFilters,
  textFilter,
  timeFilter,
} from "../filters.js";
import { listing } from "../listing.js";
import {
  absolute,
  clipped,
  enumBadge,
  faint,
  heading,
  keyAndLabelsNote,
  moment,
  number,
  prose,
  target,
  timerCell,
} from "../components.js";

const OUTCOMES = [
  "DELIVERED",
  "FAILED",
  "TIMED_OUT",
  "DISCONNECTED",
  "HANDED_BACK",
  "DEAD",
  "DROPPED",
  "FOLDED",
  "CANCELLED",
  "REPLACED",
].map((name) => `OUTCOME_${name}`);
const CAUSES = {
  OUTCOME_DROPPED: "It could not start within its max lateness.",
  OUTCOME_FOLDED: "It was still failing when the next run took its place.",
  OUTCOME_REPLACED: "Its timer was replaced or moved while this run was owed.",
};

export const historyPage = (signal) => [
  heading("History"),
  h("section.card", {}, outcomes(signal).element),
];

/** The outcomes of one timer, or with no `timerId` of all, and the form that filters them. */
export function outcomes(signal, timerId) {
  const reach = h("p.pager.faint");
  const request = (limit) => {
    const { id = timerId, outcome, from, before, ...rest } = search.values();
    const instant = (local) => (local ? new Date(local).toISOString() : undefined);
    return {
      ...filterOf(rest),
      id,
      outcome: outcome || undefined,
      timeFrom: instant(from),
      timeBefore: instant(before),
      limit,
    };
  };
  const items = ({ entries, reachesBackTo }) => {
    fill(reach, reachesBackTo && h("span", {}, "History reaches back to ", moment(reachesBackTo)));
    return withRowIds(entries);
  };
  const list = listing({
    rpc: "History",
    request,
    items,
    columns: [
      timerId
        ? { title: "Event", kind: "medium", cell: eventCell }
        : { title: "Timer", kind: "medium", cell: timerCell },
      { title: "Outcome", cell: ({ outcome }) => enumBadge(outcome) },
      { title: "Time", cell: timesCell },
      { title: "Target", kind: "medium", cell: target },
      {
        title: "Attempt",
        kind: "number",
        cell: ({ attempt }) => (attempt ? number(attempt) : faint("–")),
      },
      {
        title: "Took",
        kind: "number",
        cell: ({ sent, time }) => (sent ? span(between(sent, time)) : faint("–")),
      },
      { title: "Detail", kind: "wide.text", cell: detail },
    ],
    key: ({ row }) => row,
    empty: () => (search.narrowed() ? "No outcome matches." : "Nothing has happened lately."),
    signal,
  });
  const aboutTimers = () => [
    textFilter("Timer id", "id"),
    textFilter("Id starts with", "prefix"),
    textFilter("Callback", "callback"),
    ...keyAndLabelFilters(),
  ];
  const search = filters(
    [
      ...(timerId ? [] : aboutTimers()),
      timeFilter("From", "from"),
      timeFilter("Before", "before"),
      enumFilter("Outcome", "outcome", OUTCOMES),
    ],
    list.restart,
  );
  return { element: h("div", {}, search.form, list.element, reach), refresh: list.refresh };
}

const timesCell = ({ time, deadline }) => [
  absolute(time),
  h("small.line.faint", {}, "due ", absolute(deadline)),
];

const eventCell = (entry) => [clipped(entry.eventId, "span.id"), keyAndLabelsNote(entry)];

/** Entries have no id, and two can be alike, as when an event is handed back twice. */
function withRowIds(entries) {
  const seen = new Map();
  return entries.map((entry) => {
    const text = JSON.stringify(entry);
    seen.set(text, (seen.get(text) ?? 0) + 1);
    return { ...entry, row: `${seen.get(text)}${text}` };
  });
}

function detail({ outcome, httpStatus, error, reply, missed }) {
  const status = httpStatus && !error.includes(httpStatus) && `HTTP ${httpStatus}`;
  const earlier = Number(missed) && `Earlier runs included: ${count(missed)}`;
  const words = [CAUSES[outcome], status, error, earlier].filter(Boolean).join(" · ");
  return [words ? prose(words) : null, reply ? prose(reply, "p.reply") : null];
}

/** Seconds from one timestamp to another. A Date alone would lose the microseconds. */
function between(from, to) {
  const whole = (timestamp) => Date.parse(timestamp.replace(/\.\d+/, "")) / 1000;
  const fraction = (timestamp) => Number(timestamp.match(/\.\d+/) ?? 0);
  return Math.max(0, whole(to) - whole(from) + fraction(to) - fraction(from));
}
