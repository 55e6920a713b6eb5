// The buttons that change timers, callbacks and dead letters: their requests and their words.
// Each calls `done` once it has reported.

import { action, bulkAction } from "./changes.js";
import { filterOf } from "./filters.js";
import { count, isSeries, ownId, plural, quoted, targetName } from "./format.js";
import { labelsText } from "./labels.js";
import { whyTheyWait } from "./obstacles.js";
import { route } from "./route.js";
import { hasRole } from "./session.js";

const AFTER_SENDING = "That cannot be taken back, but no retry or later run follows.";
const CANCEL_OUTCOMES = {
  CANCEL_OUTCOME_CANCELLED: (name) => `Cancelled ${name}.`,
  CANCEL_OUTCOME_TOO_LATE: (name) =>
    warning(`Cancelled ${name}, but an event had been sent already. ${AFTER_SENDING}`),
  CANCEL_OUTCOME_NOT_FOUND: (name) => warning(`${name} was already gone. Nothing was changed.`),
};

const warning = (text) => ({ text, tone: "warn" });

/** `text`, or `otherwise` with the reason if there is one to `wait`. */
const unless = (wait, text, otherwise = text) => (wait ? warning(`${otherwise} ${wait}`) : text);

/** The column of a table for `buttons(item)`, if the token may change things. */
export const actionsColumn = (buttons) =>
  hasRole("write") && { title: "Actions", kind: "actions", cell: buttons };

/** `request` has the `id` of a timer or the name of a `callback`, and `target` is where it sends. */
export function pauseOrResume(paused, request, name, target, done) {
  const rpc = paused ? "Resume" : "Pause";
  const report = async (_, namespace) =>
    unless(paused && (await whyTheyWait("Its events", target, namespace)), `${rpc}d ${quoted(name)}.`);
  return action({ label: rpc, rpc, request, report }, done);
}

export function timerActions(timer, done) {
  const { id, state } = timer;
  const [name, target] = [quoted(ownId(timer)), targetName(timer)];
  const runNow = {
    label: "Run now",
    rpc: "RunNow",
    request: { id },
    question: !isSeries(timer) && [
      "Run this timer now?",
      `${name}${scope({})} fires only once, so it will not fire again at its deadline.`,
      "Run timer",
    ],
    report: async (_, namespace) =>
      unless(
        await whyTheyWait("It", target, namespace),
        isSeries(timer) ? `An extra run of ${name} is due now.` : `${name} is due now.`,
      ),
  };
  const cancel = {
    label: "Cancel",
    rpc: "Cancel",
    request: { id },
    question: [
      "Cancel this timer?",
      `${timer.timerId ? "This run of " : ""}${name}${scope({})} will not fire again. This cannot be undone.`,
      "Cancel timer",
    ],
    report: ({ outcome }) => CANCEL_OUTCOMES[outcome](name),
  };
  return [
    action(runNow, done),
    pauseOrResume(state === "TIMER_STATE_PAUSED", { id }, ownId(timer), target, done),
    action(cancel, done),
  ];
}

/** CancelMany cannot filter by state, and must not take more than the table shows. */
export const canCancelMany = ({ prefix, callback, key, labels, state }) =>
  Boolean(prefix || callback || key || labels.trim()) && !state;

export function cancelMany(search, done) {
  const planFor = (values) => {
    const request = filterOf(values);
    if (!canCancelMany(values)) return null;
    return {
      rpc: "CancelMany",
      request,
      total: ({ cancelled, tooLate }) => Number(cancelled) + Number(tooLate),
      question: (total) => [
        `Cancel ${plural(total, "timer")}?`,
        `This cancels ${plural(total, "timer")}${scope(request)}. It cannot be undone.`,
        "Cancel timers",
      ],
      report: ({ cancelled, tooLate }) =>
        unless(
          Number(tooLate) &&
            `For ${count(tooLate)} of them an event had been sent already. ${AFTER_SENDING}`,
          `Cancelled ${plural(Number(cancelled) + Number(tooLate), "timer")}.`,
        ),
    };
  };
  return bulkAction("Cancel all matching", planFor, search, done);
}

const letters = (total) => plural(total, "dead letter");
const GONE = warning("Already retried or deleted. Nothing was changed.");
const RETRY = { rpc: "RetryDeadLetters", total: ({ retried }) => Number(retried) };
const DELETE = {
  rpc: "DeleteDeadLetters",
  total: ({ deleted }) => Number(deleted),
  report: ({ deleted }) => (Number(deleted) ? `Deleted ${letters(deleted)}.` : GONE),
};

const retryReport = (total, wait) =>
  Number(total) ? unless(wait, `Retrying ${letters(total)}.`, `Queued ${letters(total)}.`) : GONE;

export function deadLetterActions(letter, done) {
  const request = { filter: { eventIds: [letter.eventId] } };
  const question = [
    "Delete for good?",
    `This dead letter of ${quoted(letter.timerId)}${scope({})} will be deleted with its payload.`,
    "Delete",
  ];
  const report = async ({ retried }, namespace) =>
    retryReport(retried, await whyTheyWait("It", targetName(letter), namespace));
  return [
    action({ ...RETRY, label: "Retry", request, report }, done),
    action({ ...DELETE, label: "Delete", request, question }, done),
  ];
}

/** A change to all dead letters must say so. */
const letterFilterOf = (values) => ({
  ...filterOf(values),
  all: !Object.values(values).some(Boolean),
});

export function allDeadLettersActions(search, done) {
  const ask = (verb, total, filter, fate) => [
    `${verb} ${letters(total)}?`,
    `${letters(total)}${scope(filter)} will be ${fate}`,
    verb,
  ];
  const retry = (values) => {
    const filter = letterFilterOf(values);
    let wait;
    const question = async (total, namespace) => {
      wait = await whyTheyWait(total === 1 ? "It" : "They", filter.callback, namespace);
      return ask("Retry", total, filter, wait ? `queued. ${wait}` : "sent again now.");
    };
    const report = ({ retried }) => retryReport(retried, wait);
    return { ...RETRY, request: { filter }, question, report };
  };
  const remove = (values) => {
    const filter = letterFilterOf(values);
    const question = (total) => ask("Delete", total, filter, "deleted for good.");
    return { ...DELETE, request: { filter }, question };
  };
  return [bulkAction("Retry all", retry, search, done), bulkAction("Delete all", remove, search, done)];
}

const scope = ({ callback, idPrefix, key, labels = {} }) =>
  ` in ${quoted(route().namespace)}` +
  (callback ? ` for ${quoted(callback)}` : "") +
  (key ? ` with the key ${quoted(key)}` : "") +
  (labelsText(labels) ? ` labelled ${quoted(labelsText(labels))}` : "") +
  (idPrefix ? ` whose timer id starts with ${quoted(idPrefix)}` : "");
