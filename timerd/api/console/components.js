// UI components that the pages share: cards, badges, links, times and payloads.

import { fill, h } from "./dom.js";
import { bytes, count, enumWords, localTime, ownId, span, targetName, visible } from "./format.js";
import { labelsText } from "./labels.js";
import { obstacleLabel } from "./obstacles.js";
import { Poll } from "./poll.js";
import { href } from "./route.js";
import { daemonNow } from "./stats.js";

const TONES = {
  delivered: "good",
  "in flight": "info",
  due: "warn",
  blocked: "warn",
  retrying: "warn",
  failed: "warn",
  "timed out": "warn",
  disconnected: "warn",
  dropped: "warn",
  dead: "bad",
};

export const card = (title, aside, ...body) =>
  h(
    "section.card",
    {},
    h("div.card-head", {}, h("h2", {}, title), h("div.aside", {}, aside)),
    ...body,
  );

export const heading = (title, ...aside) =>
  h("div.page-head", {}, h("h1", {}, title), h("div.aside", {}, ...aside));

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, {}, text);

/** A badge for a TimerState or an Outcome. */
export const enumBadge = (name) => badge(enumWords(name), TONES[enumWords(name)]);

export const faint = (text) => h("span.faint", {}, text);

export const number = (value, tone = "strong") =>
  h(`span.${Number(value) ? tone : "faint"}`, {}, count(value));

/** Text that a user chose: cut to its column, and whole in the tooltip. */
export const clipped = (text, selector = "span", properties = {}) =>
  h(`${selector}.clip`, { title: visible(text), ...properties }, visible(text));

/** Text that must be read whole, such as an error. */
export const prose = (text, selector = "p") => h(`${selector}.prose`, {}, visible(text));

export const timerLink = (id, name = id) => clipped(name, "a.id", { href: href("timer", { id }) });

export const namespaceLink = (namespace) =>
  clipped(namespace, "a", { href: href("overview", { namespace }) });

export const tile = (title, value, detail, tone = "strong") =>
  h("div.card.tile", {}, h("h2", {}, title), h(`p.${tone}`, {}, value), faint(detail));

/** A table cell's second line, if something keeps the timer from going out. */
export const obstacleNote = (timer) =>
  obstacleLabel(timer) && h("small.clip.warn", {}, obstacleLabel(timer));

/** A table cell's second line. */
export function keyAndLabelsNote({ key, labels }) {
  const about = [key && `key ${key}`, labelsText(labels)].filter(Boolean).join(" · ");
  return about ? clipped(about, "small.faint") : null;
}

/** For a timer, or for a dead letter or an outcome, which have only a `timerId`. */
export const timerCell = (item) => [
  timerLink(item.id ?? item.timerId, ownId(item)),
  keyAndLabelsNote(item),
];

/** For `facts`. */
export const keyAndLabels = ({ key, labels }) => ({
  Key: visible(key),
  Labels: visible(labelsText(labels)),
});

export const target = (item) =>
  clipped(targetName(item), "a", { href: href("timers", { callback: targetName(item) }) });

/** "in 5 min" or "3 s ago", kept current by `refreshTimes`. */
export const relative = (timestamp) =>
  h(
    "time.relative",
    { dateTime: timestamp, title: `${localTime(timestamp)}\n${timestamp}` },
    fromNow(timestamp),
  );

export const absolute = (timestamp) =>
  h("time", { dateTime: timestamp, title: timestamp }, localTime(timestamp));

/** For a table. */
export const timeCell = (timestamp) => [
  relative(timestamp),
  h("small.line.faint", {}, absolute(timestamp)),
];

export const moment = (timestamp) =>
  h("span", {}, absolute(timestamp), faint(" · "), relative(timestamp));

export function refreshTimes() {
  for (const time of document.querySelectorAll("time.relative"))
    fill(time, fromNow(time.dateTime));
}

function fromNow(timestamp) {
  const seconds = Math.round((Date.parse(timestamp) - daemonNow()) / 1000);
  if (seconds === 0) return "now";
  return seconds > 0 ? `in ${span(seconds)}` : `${span(-seconds)} ago`;
}

/** A definition list of the entries that have a value. */
export const facts = (entries) =>
  h(
    "dl",
    {},
    Object.entries(entries)
      .filter(([, value]) => value)
      .flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

/** Shows a payload as text if it is UTF-8, and otherwise in hexadecimal. */
export function payload(base64) {
  const data = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  if (!data.length) return h("p.empty", {}, "No payload.");
  const block = (text, form) =>
    h("div.payload", {}, h("pre", { tabIndex: 0 }, text), faint(`${bytes(data.length)}, ${form}`));
  try {
    return block(
      visible(new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(data)),
      "text",
    );
  } catch {
    return block(
      Array.from(data, (byte) => byte.toString(16).padStart(2, "0")).join(" "),
      "in hexadecimal",
    );
  }
}

/** Polls `load`, and shows why it failed in `problem`. `refresh` loads again at once. */
export function live(load, signal) {
  const problem = h("p.problem", { role: "alert", hidden: true });
  const onSettled = (error) => {
    // The banner reports an unavailable daemon, once for the whole page.
    problem.hidden = !error || error.code === "UNAVAILABLE";
    fill(problem, error?.message);
  };
  return { problem, refresh: new Poll(load, { signal, onSettled }).refresh };
}
