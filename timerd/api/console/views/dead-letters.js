// The page of events that ran out of attempts, to inspect, retry or delete.

import { allDeadLettersActions, deadLetterActions } from "../actions.js";
import { call } from "../api.js";
import { resetDialogs, showDetails, toast } from "../dialogs.js";
import { button, h } from "../dom.js";
import { count, targetName, visible } from "../format.js";
import { filterOf, filters, keyAndLabelFilters, textFilter } from "../filters.js";
import { listing } from "../listing.js";
import {
  facts,
  heading,
  keyAndLabels,
  moment,
  number,
  payload,
  prose,
  target,
  timeCell,
  timerCell,
} from "../components.js";

export function deadLettersPage(signal) {
  const list = deadLetters(() => filterOf(search.values()), signal, () => search.narrowed());
  const search = filters(
    [
      textFilter("Timer id starts with", "prefix"),
      textFilter("Callback", "callback"),
      ...keyAndLabelFilters(),
    ],
    list.restart,
  );
  return [
    heading("Dead letters", ...allDeadLettersActions(search, list.restart)),
    h("section.card", {}, search.form, list.element),
  ];
}

/** The table of the dead letters that match `filter()`. */
export function deadLetters(filter, signal, narrowed = () => false) {
  const actions = (letter) => [
    button("Details", () => inspect(letter.eventId)),
    ...deadLetterActions(letter, list.refresh),
  ];
  const list = listing({
    rpc: "ListDeadLetters",
    request: (pageSize) => ({ filter: filter(), pageSize, omitPayloads: true }),
    items: ({ deadLetters }) => deadLetters,
    columns: [
      { title: "Timer", kind: "medium", cell: timerCell },
      { title: "Target", kind: "medium", cell: target },
      { title: "Last error", kind: "wide.text", cell: ({ lastError }) => prose(lastError) },
      { title: "Attempts", kind: "number", cell: ({ attempts }) => number(attempts) },
      { title: "Died", kind: "number", cell: ({ died }) => timeCell(died) },
      { title: "Actions", kind: "actions", cell: actions },
    ],
    key: ({ eventId }) => eventId,
    empty: () => (narrowed() ? "No dead letter matches." : "No dead letters."),
    signal,
  });
  return list;
}

async function inspect(eventId) {
  const signal = resetDialogs();
  try {
    const request = { filter: { eventIds: [eventId] } };
    const [letter] = (await call("ListDeadLetters", request, signal)).deadLetters;
    if (!letter) return toast("That dead letter has been retried or deleted.", "bad");
    const about = facts({
      Timer: h("span.id", {}, visible(letter.timerId)),
      Event: h("span.id", {}, letter.eventId),
      Target: targetName(letter),
      ...keyAndLabels(letter),
      Deadline: moment(letter.deadline),
      Died: moment(letter.died),
      Attempts: count(letter.attempts),
      "Missed runs": Number(letter.missed) && count(letter.missed),
      Headers: letter.headerNames.join(", "),
      "Last error": visible(letter.lastError),
    });
    showDetails("Dead letter", [about, payload(letter.payload)], signal);
  } catch (error) {
    if (!signal.aborted) toast(error.message, "bad");
  }
}
