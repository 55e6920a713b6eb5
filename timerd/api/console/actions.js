// The buttons that change something. Each reports its result in a toast, then calls `done`.

import { change } from "./api.js";
import { ownId, targetName } from "./components.js";
import { confirmed, notice, resetDialogs, toast } from "./dialogs.js";
import { button } from "./dom.js";
import { count, isSeries, plural, quoted, sentence } from "./format.js";
import { labelsText } from "./labels.js";
import { whyTheyWait } from "./obstacles.js";
import { route } from "./route.js";
import { hasRole, session } from "./session.js";

const SLOW_MS = 1000;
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

// Changes are keyed by request and not by button, because a live table replaces its buttons.
const inFlight = new Set();

/** Shows `text` if `work` takes long. */
async function withDelayNotice(text, work) {
  const user = session();
  let element = null;
  const timer = setTimeout(() => user.aborted || (element = notice("warn", text)), SLOW_MS);
  return work.finally(() => {
    clearTimeout(timer);
    element?.remove();
  });
}

/** Sends the change, and reports its result. `report` turns the reply into text or a warning. */
async function perform({ label, rpc, request, report }, namespace) {
  const key = JSON.stringify([namespace, rpc, request]);
  if (inFlight.has(key)) return;
  inFlight.add(key);
  const user = session();
  const where = () => (namespace === route().namespace ? "" : `In ${quoted(namespace)}: `);
  try {
    const waiting = `${label}: waiting for the daemon to confirm…`;
    const reply = await withDelayNotice(waiting, change(rpc, request, namespace));
    const said = await report(reply, namespace);
    if (!user.aborted) toast(where() + (said.text ?? said), said.tone);
  } catch ({ code, message }) {
    // After a sign-out, names must not be shown to the next user.
    const name = request.id ?? request.callback;
    const what = user.aborted ? label : `${where()}${label}${name ? ` ${quoted(name)}` : ""}`;
    if (code === "UNKNOWN") warnOfUnknownOutcome(what);
    else if (user.aborted) toast(`${label} was refused, and nothing was changed.`, "bad");
    else toast(`${where()}${label} failed: ${message}`, "bad");
  }
  inFlight.delete(key);
}

function warnOfUnknownOutcome(what) {
  const text = `${what}: the outcome is unknown. It may have taken effect, or still may. Check before you repeat it.`;
  const element = notice(
    "warn",
    text,
    button("Dismiss", () => element.remove()),
  );
}

// The second click of a double click could land on the row that moved up.
const actionButton = (label, risky, run) =>
  hasRole("write") &&
  button(label, ({ detail }) => detail > 1 || run(), risky ? "button.risky" : "button");

/** A button for one timer, callback or dead letter. With a `question`, it asks first. */
function action(plan, done) {
  const { namespace } = route();
  return actionButton(plan.label, plan.question, async () => {
    if (plan.question && !(await confirmed(plan.question, resetDialogs()))) return;
    await perform(plan, namespace);
    done();
  });
}

/**
 * A button for all of a search's matches. It applies what is typed in the form, so the table, the
 * question and the change have one filter. `planFor` gives null for one that it cannot express.
 */
function bulkAction(label, planFor, search, done) {
  const { namespace } = route();
  return actionButton(label, true, async () => {
    const applied = search.applyTyped();
    let plan;
    try {
      plan = planFor(search.values());
    } catch ({ message }) {
      return toast(`${message} Nothing was changed.`, "bad");
    }
    if (!plan || !(await confirmedCount({ label, ...plan }, namespace, applied))) return;
    await perform({ label, ...plan }, namespace);
    done();
  });
}

/** Asks with the number of matches, and once more if that grew while the question was open. */
async function confirmedCount({ label, rpc, request, total, question }, namespace, applied) {
  const [signal, user] = [resetDialogs(), session()];
  const countMatches = async () => {
    const reply = change(rpc, { ...request, dryRun: true }, namespace);
    return total(
      await withDelayNotice(
        "Counting…",
        Promise.all([reply, applied]).then(() => reply),
      ),
    );
  };
  const stop = (why, tone = "warn") => {
    if (!user.aborted) toast(`${why} Nothing was changed.`, tone);
    return false;
  };
  try {
    const before = await countMatches();
    if (signal.aborted) return false;
    if (!before) return stop("Nothing matches.");
    if (!(await confirmed(await question(before, namespace), signal))) return false;
    const after = await countMatches();
    if (after <= before) return true;
    if (signal.aborted) return stop(`${label}: more match than you confirmed.`);
    const [title, explanation, verb] = await question(after, namespace);
    const grown = `More match than when you were asked. ${explanation} Any that match by the time you confirm are included.`;
    return await confirmed([title, grown, verb], signal);
  } catch ({ message }) {
    return stop(`${label} could not count the matches. ${sentence(message)}`, "bad");
  }
}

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

/** `filterOf` turns the values of the search into the filters that List and CancelMany share. */
export function cancelMany(search, filterOf, done) {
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

/** `filterOf` turns the values of the search into a DeadLetterFilter. */
export function allDeadLettersActions(search, filterOf, done) {
  const ask = (verb, total, filter, fate) => [
    `${verb} ${letters(total)}?`,
    `${letters(total)}${scope(filter)} will be ${fate}`,
    verb,
  ];
  const retry = (values) => {
    const filter = filterOf(values);
    let wait;
    const question = async (total, namespace) => {
      wait = await whyTheyWait(total === 1 ? "It" : "They", filter.callback, namespace);
      return ask("Retry", total, filter, wait ? `queued. ${wait}` : "sent again now.");
    };
    const report = ({ retried }) => retryReport(retried, wait);
    return { ...RETRY, request: { filter }, question, report };
  };
  const remove = (values) => {
    const filter = filterOf(values);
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
