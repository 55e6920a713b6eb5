// Searches the namespace's timers.

import { cancelMany, timerActions } from "../actions.js";
import { h } from "../dom.js";
import { enumWords, recurrence } from "../format.js";
import { choiceFilter, filters, listing, textFilter } from "../listing.js";
import { clipped, enumBadge, heading, number, relative, target, timerLink } from "../parts.js";
import { href, route } from "../route.js";
import { whenStats } from "../stats.js";

const STATES = ["WAITING", "DUE", "IN_FLIGHT", "RETRYING", "PAUSED"].map(
  (name) => `TIMER_STATE_${name}`,
);
// Up to here, the pass that ordering takes is too short to notice.
const ORDERED_UP_TO = 50_000;

export function timersPage(signal) {
  const tools = h("div.aside");
  const request = async () => {
    const { prefix, callback, state, order } = route();
    const soonestFirst = order ? order === "soonest" : (await whenStats()).timers <= ORDERED_UP_TO;
    return {
      idPrefix: prefix,
      callback: callback?.trim(),
      state,
      soonestFirst,
      omitPayloads: true,
    };
  };
  const list = listing({
    rpc: "List",
    request,
    field: "timers",
    columns: [
      { title: "Timer", kind: "wide", cell: ({ id }) => timerLink(id) },
      { title: "Target", kind: "medium", cell: target },
      { title: "State", cell: ({ state }) => enumBadge(state) },
      { title: "Runs", kind: "medium", cell: (timer) => clipped(recurrence(timer), "span.faint") },
      { title: "Attempts", kind: "number", cell: ({ attempts }) => number(attempts) },
      { title: "Deadline", kind: "number", cell: ({ deadline }) => relative(deadline) },
      { title: "Actions", kind: "actions", cell: (timer) => timerActions(timer, list.refresh) },
    ],
    key: ({ id }) => id,
    empty: () => {
      const { prefix } = route();
      const past =
        prefix && h("a", { href: href("timer", { id: prefix }) }, "See what became of this id.");
      return ["No timer matches. ", past];
    },
    signal,
  });
  const showTools = () => {
    const { prefix, callback, state } = route();
    // CancelMany cannot filter by state, and must not take more than the table shows.
    const possible = (prefix || callback?.trim()) && !state;
    tools.replaceChildren(
      possible ? cancelMany({ idPrefix: prefix, callback: callback?.trim() }, list.restart) : "",
    );
  };
  const fields = [
    textFilter("Id starts with", "prefix"),
    textFilter("Callback", "callback"),
    choiceFilter("State", "state", {
      "": "any",
      ...Object.fromEntries(STATES.map((name) => [name, enumWords(name)])),
    }),
    choiceFilter("Order", "order", {
      "": "automatic",
      soonest: "soonest first",
      stored: "quickest to find",
    }),
  ];
  const form = filters(fields, () => {
    showTools();
    list.restart();
  });
  showTools();
  return [heading("Timers", tools), h("section.card", {}, form, list.element)];
}
