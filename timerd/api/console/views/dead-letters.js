// Events that ran out of attempts, to look at, retry or delete.

import { deadLetterActions } from "../actions.js";
import { call } from "../api.js";
import { showDetails, toast } from "../dialogs.js";
import { button, h } from "../dom.js";
import { count, visible } from "../format.js";
import { filters, listing, textFilter } from "../listing.js";
import {
  clipped,
  facts,
  heading,
  moment,
  number,
  payload,
  relative,
  target,
  timerLink,
} from "../parts.js";
import { route } from "../route.js";

export function deadLettersPage(signal) {
  const filter = () => {
    const { prefix, callback } = route();
    return { idPrefix: prefix, callback: callback?.trim(), all: !prefix && !callback?.trim() };
  };
  const list = deadLetters(filter, signal);
  const tools = h("div.aside");
  const showTools = () => tools.replaceChildren(...deadLetterActions(filter(), list.restart));
  const form = filters(
    [textFilter("Timer id starts with", "prefix"), textFilter("Callback", "callback")],
    () => {
      showTools();
      list.restart();
    },
  );
  showTools();
  return [heading("Dead letters", tools), h("section.card", {}, form, list.element)];
}

/** The table of the dead letters that match `filter()`. */
export function deadLetters(filter, signal) {
  const actions = ({ eventId }) => [
    button("Details", () => inspect(eventId)),
    ...deadLetterActions({ eventIds: [eventId] }, list.refresh),
  ];
  const list = listing({
    rpc: "ListDeadLetters",
    request: () => ({ filter: filter(), omitPayloads: true }),
    field: "deadLetters",
    columns: [
      { title: "Timer", kind: "medium", cell: ({ timerId }) => timerLink(timerId) },
      { title: "Target", kind: "medium", cell: target },
      { title: "Last error", kind: "wide", cell: ({ lastError }) => clipped(lastError) },
      { title: "Attempts", kind: "number", cell: ({ attempts }) => number(attempts) },
      { title: "Died", kind: "number", cell: ({ died }) => relative(died) },
      { title: "Actions", kind: "actions", cell: actions },
    ],
    key: ({ eventId }) => eventId,
    empty: "No dead letters.",
    signal,
  });
  return list;
}

async function inspect(eventId) {
  try {
    const [letter] = (await call("ListDeadLetters", { filter: { eventIds: [eventId] } }))
      .deadLetters;
    if (!letter) return toast("That dead letter has been retried or deleted.", "bad");
    const about = facts({
      Timer: h("span.id", {}, visible(letter.timerId)),
      Event: h("span.id", {}, letter.eventId),
      Target: letter.callback || letter.webhookOrigin,
      Deadline: moment(letter.deadline),
      Died: moment(letter.died),
      Attempts: count(letter.attempts),
      "Missed runs": Number(letter.missed) && count(letter.missed),
      Headers: letter.headerNames.join(", "),
      "Last error": visible(letter.lastError),
    });
    showDetails("Dead letter", about, payload(letter.payload));
  } catch (error) {
    toast(error.message, "bad");
  }
}
