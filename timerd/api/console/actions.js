// The buttons that change something. Each says what came of it, then calls `done`.

import { call } from "./api.js";
import { confirmed, toast } from "./dialogs.js";
import { button } from "./dom.js";
import { count, plural, visible } from "./format.js";
import { route } from "./route.js";

const CANCEL_OUTCOMES = {
  CANCEL_OUTCOME_CANCELLED: (name) => `Cancelled ${name}.`,
  CANCEL_OUTCOME_TOO_LATE: (name) =>
    `Too late: a run of ${name} has been sent. No other will follow.`,
  CANCEL_OUTCOME_NOT_FOUND: (name) => `${name} was already gone.`,
};

const quoted = (text) => `“${visible(text)}”`;

/** With a `question`, it asks first. `report` turns the reply into a sentence. */
function action({ label, rpc, request, question, report }, done) {
  const { namespace } = route();
  let busy = false;
  const run = async (event) => {
    // The second click of a double click could land on the row that moved up.
    if (busy || event.detail > 1) return;
    if (question && !(await confirmed(...question))) return;
    busy = true;
    try {
      toast(report(await call(rpc, request, namespace)));
    } catch (error) {
      toast(`${label} failed: ${error.message}`, "bad");
    }
    busy = false;
    done();
  };
  return button(label, run, question ? "button.risky" : "button");
}

/** `request` has the `id` of a timer or the name of a `callback`. */
export function pauseOrResume(paused, request, done) {
  const rpc = paused ? "Resume" : "Pause";
  const report = () => `${rpc}d ${quoted(request.id ?? request.callback)}.`;
  return action({ label: rpc, rpc, request, report }, done);
}

export function timerActions({ id, state }, done) {
  const name = quoted(id);
  const runNow = {
    label: "Run now",
    rpc: "RunNow",
    request: { id },
    report: () => `${name} is due now.`,
  };
  const cancel = {
    label: "Cancel",
    rpc: "Cancel",
    request: { id },
    question: [
      "Cancel this timer?",
      `${name} will not fire again. This cannot be undone.`,
      "Cancel timer",
    ],
    report: ({ outcome }) => CANCEL_OUTCOMES[outcome](name),
  };
  return [
    action(runNow, done),
    pauseOrResume(state === "TIMER_STATE_PAUSED", { id }, done),
    action(cancel, done),
  ];
}

export function cancelMany(request, done) {
  const explanation = `This cancels every timer${scope(request)}, on all pages. It cannot be undone.`;
  const report = ({ cancelled, tooLate }) =>
    `Cancelled ${plural(cancelled, "timer")}.${Number(tooLate) ? ` Too late for ${count(tooLate)} more.` : ""}`;
  const question = ["Cancel all these timers?", explanation, "Cancel timers"];
  return action(
    { label: "Cancel all matching", rpc: "CancelMany", request, question, report },
    done,
  );
}

/** For one dead letter if `filter` has `eventIds`, and otherwise for all that it matches. */
export function deadLetterActions(filter, done) {
  const one = Boolean(filter.eventIds);
  const which = one ? "This dead letter" : `Every dead letter${scope(filter)}, on all pages,`;
  const retry = {
    label: one ? "Retry" : "Retry all",
    rpc: "RetryDeadLetters",
    request: { filter },
    question: !one && ["Retry all?", `${which} will be sent again now.`, "Retry"],
    report: ({ retried }) => `Retrying ${plural(retried, "dead letter")}.`,
  };
  const remove = {
    label: one ? "Delete" : "Delete all",
    rpc: "DeleteDeadLetters",
    request: { filter },
    question: ["Delete for good?", `${which} will be deleted with its payload.`, "Delete"],
    report: ({ deleted }) => `Deleted ${plural(deleted, "dead letter")}.`,
  };
  return [action(retry, done), action(remove, done)];
}

const scope = ({ callback, idPrefix }) =>
  ` in ${quoted(route().namespace)}` +
  (callback ? ` for the callback ${quoted(callback)}` : "") +
  (idPrefix ? ` whose timer id starts with ${quoted(idPrefix)}` : "");
