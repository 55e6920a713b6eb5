// The page that lists callbacks and webhook origins, with their backlog and subscribers.

import { actionsColumn, pauseOrResume } from "../actions.js";
import { call } from "../api.js";
import { resetDialogs, showDetails } from "../dialogs.js";
import { button, fill, h } from "../dom.js";
import { filters, textFilter } from "../filters.js";
import { count, plural, quoted, sentence, targetName } from "../format.js";
import { listing } from "../listing.js";
import { badge, clipped, faint, heading, number, relative, target } from "../components.js";
import { href } from "../route.js";

/** A sort order: the oldest backlog first, and those with none last. */
export const byOldestDue = (a, b) =>
  !a.oldestDue - !b.oldestDue || Date.parse(a.oldestDue) - Date.parse(b.oldestDue) || 0;

export const callbackColumns = {
  name: { title: "Callback", kind: "wide", cell: target },
  status: { title: "Status", cell: status },
  subscribers: {
    title: "Subscribers",
    kind: "number",
    cell: ({ subscribers, webhookOrigin }) => (webhookOrigin ? faint("–") : number(subscribers)),
  },
  waiting: { title: "Waiting", kind: "number", cell: ({ waiting }) => number(waiting) },
  backlog: { title: "Backlog", kind: "number", cell: backlogCell },
  oldest: {
    title: "Oldest due",
    kind: "number",
    cell: ({ oldestDue }) => (oldestDue ? relative(oldestDue) : faint("–")),
  },
};

function status({ paused, originDown, webhookOrigin, subscribers, due }) {
  if (paused) return badge("paused");
  if (originDown) return badge("webhook down", "bad");
  if (webhookOrigin) return badge("webhook", "info");
  if (subscribers) return badge("listening", "good");
  return badge("no subscriber", Number(due) ? "warn" : "plain");
}

/** The tables are loaded often, so they count only the start of a large backlog. */
function backlogCell(row) {
  if (!row.moreDue) return number(row.due, "warn");
  const countAll = button("Count all", () => countBacklog(targetName(row)), "button.link");
  return [h("span.warn", {}, `${count(row.due)}+`), h("small.line", {}, countAll)];
}

async function countBacklog(name) {
  const signal = resetDialogs();
  const answer = h("p", { role: "status" }, "Counting…");
  showDetails("Backlog", [answer], signal);
  try {
    const { callbacks } = await call("ListCallbacks", { namePrefix: name, pageSize: 1 }, signal);
    const due = callbacks.find((row) => targetName(row) === name)?.due ?? 0;
    fill(answer, `${quoted(name)} has a backlog of about ${plural(due, "event")}.`);
  } catch ({ message }) {
    fill(answer, sentence(message));
  }
}

/** A count that, unless it is 0, links to the page that lists what it counts. */
function linkedCount(value, tone, page, filter) {
  const total = number(value, tone);
  return Number(value) ? h("a", { href: href(page, filter) }, total) : total;
}

const deadLetterCount = (row) =>
  linkedCount(row.deadLetters, "bad", "dead-letters", { callback: targetName(row) });

const blockedCount = (row) =>
  linkedCount(row.blocked, "warn", "timers", {
    callback: targetName(row),
    state: "TIMER_STATE_BLOCKED",
  });

const keyLimits = ({ keyConcurrency, keyRate }) =>
  faint(`${count(keyConcurrency || 1)} at once${keyRate ? `, ${keyRate}/s` : ""}`);

export function callbacksPage(signal) {
  const { name, status, subscribers, waiting, backlog, oldest } = callbackColumns;
  const list = listing({
    rpc: "ListCallbacks",
    request: (pageSize) => ({ namePrefix: search.values().prefix, pageSize, quick: true }),
    items: ({ callbacks }) => callbacks,
    columns: [
      name,
      status,
      {
        title: "Webhook",
        kind: "medium",
        cell: ({ webhookOrigin }) => clipped(webhookOrigin || "–", "span.faint"),
      },
      subscribers,
      waiting,
      backlog,
      oldest,
      { title: "Blocked", kind: "number", cell: blockedCount },
      { title: "Each key", cell: keyLimits },
      { title: "In flight", kind: "number", cell: ({ inFlight }) => number(inFlight) },
      { title: "Dead", kind: "number", cell: deadLetterCount },
      actionsColumn(
        ({ name, paused }) =>
          name && pauseOrResume(paused, { callback: name }, name, name, list.refresh),
      ),
    ],
    key: targetName,
    empty: () =>
      search.narrowed()
        ? "No callback matches."
        : "No callback is registered or has timers or subscribers.",
    signal,
  });
  const search = filters([textFilter("Name starts with", "prefix")], list.restart);
  return [heading("Callbacks"), h("section.card", {}, search.form, list.element)];
}
