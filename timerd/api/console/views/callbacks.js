// The page that lists callbacks and webhook origins, with their backlog and subscribers.

import { pauseOrResume } from "../actions.js";
import { h } from "../dom.js";
import { listing } from "../listing.js";
import { badge, clipped, faint, heading, number, relative, target } from "../components.js";
import { href } from "../route.js";

export const callbackKey = ({ name, webhookOrigin }) => name || webhookOrigin;

export const callbackColumns = {
  name: {
    title: "Callback",
    kind: "wide",
    cell: ({ name, webhookOrigin }) => target({ callback: name, webhookOrigin }),
  },
  status: { title: "Status", cell: status },
  subscribers: {
    title: "Subscribers",
    kind: "number",
    cell: ({ subscribers, webhookOrigin }) => (webhookOrigin ? faint("–") : number(subscribers)),
  },
  waiting: { title: "Waiting", kind: "number", cell: ({ waiting }) => number(waiting) },
  backlog: { title: "Backlog", kind: "number", cell: ({ due }) => number(due, "warn") },
};

function status({ paused, originDown, webhookOrigin, subscribers, due }) {
  if (paused) return badge("paused");
  if (originDown) return badge("webhook down", "bad");
  if (webhookOrigin) return badge("webhook", "info");
  if (subscribers) return badge("listening", "good");
  return badge("no subscriber", Number(due) ? "warn" : "plain");
}

function deadLetterCount(row) {
  const total = number(row.deadLetters, "bad");
  return Number(row.deadLetters)
    ? h("a", { href: href("dead-letters", { callback: callbackKey(row) }) }, total)
    : total;
}

export function callbacksPage(signal) {
  const { name, status, subscribers, waiting, backlog } = callbackColumns;
  const list = listing({
    rpc: "ListCallbacks",
    request: () => ({}),
    field: "callbacks",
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
      {
        title: "Oldest due",
        kind: "number",
        cell: ({ oldestDue }) => (oldestDue ? relative(oldestDue) : faint("–")),
      },
      { title: "In flight", kind: "number", cell: ({ inFlight }) => number(inFlight) },
      { title: "Dead", kind: "number", cell: deadLetterCount },
      {
        title: "Actions",
        kind: "actions",
        cell: ({ name, paused }) => name && pauseOrResume(paused, { callback: name }, list.refresh),
      },
    ],
    key: callbackKey,
    empty: "No callback is registered or has timers or subscribers.",
    signal,
  });
  return [heading("Callbacks"), h("section.card", {}, list.element)];
}
