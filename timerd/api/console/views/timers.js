// The page that searches the namespace's timers.

import { actionsColumn, canCancelMany, cancelMany, timerActions } from "../actions.js";
import { fill, h } from "../dom.js";
import { ownId, quoted, recurrence } from "../format.js";
import { enumFilter, filterOf, filters, keyAndLabelFilters, textFilter } from "../filters.js";
import { listing } from "../listing.js";
import {
  clipped,
  enumBadge,
  faint,
  heading,
  number,
  obstacleNote,
  prose,
  target,
  timeCell,
  timerCell,
  timerLink,
} from "../components.js";
import { href } from "../route.js";

const STATES = ["WAITING", "DUE", "BLOCKED", "IN_FLIGHT", "RETRYING", "PAUSED"].map(
  (name) => `TIMER_STATE_${name}`,
);

function stateCell(timer) {
  const blocker = timer.blockedBy ? timerLink(timer.blockedBy) : faint("its key’s rate");
  return [
    enumBadge(timer.state),
    timer.state === "TIMER_STATE_BLOCKED" && h("small.blocker", {}, "by", blocker),
    obstacleNote(timer),
  ];
}

export function timersPage(signal) {
  const request = (pageSize) => {
    const values = search.values();
    const state = values.state || undefined;
    return { ...filterOf(values), state, pageSize, omitPayloads: true, explain: true };
  };
  // A timer that has finished is not listed, though others whose ids start with its id may be.
  const finished = h("p.pager");
  const items = ({ timers }) => {
    const { prefix } = search.values();
    const missing = prefix && !timers.some((timer) => ownId(timer) === prefix);
    const link = h("a", { href: href("timer", { id: prefix }) }, "See what became of this id.");
    const note = h("span.prose", {}, faint(`${quoted(prefix)} is not listed here. `), link);
    fill(finished, missing ? note : null);
    return timers;
  };
  const restart = () => {
    fill(finished);
    return list.restart();
  };
  const list = listing({
    rpc: "List",
    request,
    items,
    columns: [
      { title: "Timer", kind: "wide", cell: timerCell },
      { title: "Target", kind: "medium", cell: target },
      { title: "State", cell: stateCell },
      { title: "Runs", kind: "medium.text", cell: runsCell },
      { title: "Attempts", kind: "number", cell: ({ attempts }) => number(attempts) },
      { title: "Deadline", kind: "number", cell: ({ deadline }) => timeCell(deadline) },
      actionsColumn((timer) => timerActions(timer, list.refresh)),
    ],
    key: ({ id }) => id,
    empty: () => (search.narrowed() ? "No timer matches." : "No timers."),
    signal,
  });
  const fields = [
    textFilter("Id starts with", "prefix"),
    textFilter("Callback", "callback"),
    ...keyAndLabelFilters(),
    enumFilter("State", "state", STATES),
  ];
  const search = filters(fields, restart);
  const cancelAll = cancelMany(search, restart);
  const showTools = () => cancelAll && (cancelAll.hidden = !canCancelMany(search.typed()));
  for (const type of ["input", "change"]) search.form.addEventListener(type, showTools);
  showTools();
  return [heading("Timers", cancelAll), h("section.card", {}, search.form, finished, list.element)];
}

const runsCell = (timer) => [
  prose(timer.timerId ? "one of its runs" : timer.description || recurrence(timer), "p.faint"),
  timer.owner ? clipped(`owner ${timer.owner}`, "small.faint") : null,
];
