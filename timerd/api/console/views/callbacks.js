// The page that lists callbacks and webhook origins, with their backlog and subscribers.

import { actionsColumn, pauseOrResume } from "../actions.js";
import { h } from "../dom.js";
import { count, targetName } from "../format.js";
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
  backlog: {
    title: "Backlog",
    kind: "number",
    cell: ({ due, moreDue }) => [number(due, "warn"), moreDue && h("span.warn", {}, "+")],
  },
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
    request: (pageSize) => ({ pageSize, quick: true }),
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
    empty: "No callback is registered or has timers or subscribers.",
    signal,
  });
  return [heading("Callbacks"), h("section.card", {}, list.element)];
}
