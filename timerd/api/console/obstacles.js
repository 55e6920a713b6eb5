// Says why events cannot go out: a pause, a held clock, a webhook that is down, or no subscriber.

import { callWithin } from "./api.js";
import { quoted, targetName } from "./format.js";
import { stats } from "./stats.js";

const LOOKUP_MS = 2000;
const OBSTACLES = {
  OBSTACLE_CALLBACK_PAUSED: ["callback paused", (name) => `the callback ${name} is paused`],
  OBSTACLE_WEBHOOK_DOWN: ["webhook down", (name) => `the webhook of ${name} is down`],
  OBSTACLE_NO_SUBSCRIBER: ["no subscriber", (name) => `${name} has no subscriber`],
};

/** Of a timer or a callback, in two words. */
export const obstacleLabel = ({ obstacle }) => OBSTACLES[obstacle]?.[0];

/** The same as a clause, or undefined if nothing is in the way. */
export function obstacleOf(item) {
  if (stats.latest?.daemonPaused) return "the daemon was started with --paused";
  if (stats.latest?.clockHeld) return "the daemon’s clock is held after a jump";
  return OBSTACLES[item.obstacle]?.[1](quoted(targetName(item)));
}

/**
 * A sentence on why events of this callback or origin would wait now, or "". With no `name`, it is
 * about all that have dead letters.
 */
export async function whyTheyWait(subject, name, namespace) {
  const request = { namePrefix: name, pageSize: name ? 1 : 1000, quick: true };
  const reply = await callWithin(LOOKUP_MS, "ListCallbacks", request, namespace).catch(() => null);
  const concerned = (reply?.callbacks ?? []).filter((callback) =>
    name ? targetName(callback) === name : Number(callback.deadLetters),
  );
  const causes = [...new Set(concerned.map(obstacleOf).filter(Boolean))];
  if (!causes.length) return "";
  const who = concerned.every(obstacleOf) ? `${subject} will` : "Some may";
  const more = causes.length > 3 ? `; and ${causes.length - 3} more` : "";
  return `${who} not go out yet: ${causes.slice(0, 3).join("; ")}${more}.`;
}
