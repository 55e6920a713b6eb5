// What every button that changes something does: it asks, sends once, and reports in a toast.

import { change } from "./api.js";
import { confirmed, notice, resetDialogs, toast } from "./dialogs.js";
import { button } from "./dom.js";
import { quoted, sentence } from "./format.js";
import { route } from "./route.js";
import { hasRole, session } from "./session.js";

const SLOW_MS = 1000;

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
export function action(plan, done) {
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
export function bulkAction(label, planFor, search, done) {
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
