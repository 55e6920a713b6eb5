// Formats the API's numbers, times and enums for display. Its 64-bit numbers arrive as strings.

const twoFigures = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const shortened = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const UNITS = [
  ["y", 31_536_000],
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

export const count = (integer) => BigInt(integer).toLocaleString("en");

export const compact = (number) => (number < 10 ? twoFigures : shortened).format(number);

export const plural = (number, noun) =>
  `${count(number)} ${noun}${Number(number) === 1 ? "" : "s"}`;

/** Adds the capital and the full stop that the daemon's messages lack. */
export const sentence = (text) =>
  text.replace(/^(?!timerd)./, (first) => first.toUpperCase()).replace(/\.?$/, ".");

export function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Number(number))) / 10));
  const value = Number(number) / 1024 ** power;
  return `${value < 10 ? twoFigures.format(value) : Math.round(value)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** A length of time, rounded: "350 µs", "1.2 s", "5 min 3 s", "2 d 4 h". */
export function span(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 0.000995) return `${twoFigures.format(seconds * 1e6)} µs`;
  if (seconds < 0.995) return `${twoFigures.format(seconds * 1e3)} ms`;
  if (seconds < 59.5) return `${twoFigures.format(seconds)} s`;
  return inUnits(Math.round(seconds)).slice(0, 2).filter(Boolean).join(" ");
}

/** A protobuf duration, in full and without its sign: "5400s" is "1 h 30 min". */
export function duration(text) {
  const seconds = Math.abs(parseFloat(text));
  if (seconds < 1) return `${Math.round(seconds * 1e6) / 1e3} ms`;
  return Number.isInteger(seconds) ? inUnits(seconds).filter(Boolean).join(" ") : `${seconds} s`;
}

/** From the largest unit that fits down to seconds, with "" for a unit that has none. */
function inUnits(seconds) {
  const parts = UNITS.map(([unit, size]) => {
    const whole = Math.floor(seconds / size);
    seconds -= whole * size;
    return whole ? `${whole} ${unit}` : "";
  });
  return parts.slice(parts.findIndex(Boolean));
}

const calendars = new Map();

/** "2030-01-31 09:00:00 UTC+1", in the browser's zone unless another is given. */
export function localTime(timestamp, timeZone) {
  if (!calendars.has(timeZone)) {
    const parts = ["month", "day", "hour", "minute", "second"].map((part) => [part, "2-digit"]);
    const options = { year: "numeric", ...Object.fromEntries(parts), timeZoneName: "shortOffset" };
    calendars.set(timeZone, new Intl.DateTimeFormat("sv", { ...options, timeZone }));
  }
  const text = calendars.get(timeZone).format(new Date(timestamp));
  return text.replace(/GMT(\+0$)?/, "UTC").replace("\u2212", "-");
}

/** In a series' zone, or in the browser's if it does not know that one. */
export function zoneTime(timestamp, zone) {
  try {
    return localTime(timestamp, zone.replace(/^UTC(?=[+-])/, "") || undefined);
  } catch {
    return localTime(timestamp);
  }
}

/** "TIMER_STATE_IN_FLIGHT" is "in flight". A value from a newer node arrives as a number. */
export const enumWords = (name) =>
  String(name)
    .replace(/^(TIMER_STATE|OUTCOME)_/, "")
    .replaceAll("_", " ")
    .toLowerCase();

/** Spells out the characters that are invisible or would reorder the text around them. */
export const visible = (text) =>
  text.replace(
    /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

export const quoted = (text) => `“${visible(text)}”`;

/** A retried run of a series is stored under an id of its own, which its events do not carry. */
export const ownId = ({ id, timerId }) => timerId || id;

/** Of a callback, or of where an event goes. A timer with its own URL goes by that URL's origin. */
export const targetName = ({ name, callback, webhookOrigin }) => name || callback || webhookOrigin;

export const isSeries = ({ every, gap, cron, rrule }) => Boolean(every || gap || cron || rrule);

/** "15 min before" or "1 h after", and "" for none. */
export function offset(text) {
  const seconds = parseFloat(text);
  return seconds ? `${duration(text)} ${seconds < 0 ? "before" : "after"}` : "";
}

export function recurrence(timer) {
  if (timer.rrule) {
    const lines = visible(timer.rrule).split("\n");
    // The rule comes first, as a table shows only the start of this.
    lines.sort((a, b) => b.includes("FREQ=") - a.includes("FREQ="));
    lines[0] += ` (${timer.timezone || "UTC"})`;
    return lines.join("\n");
  }
  if (timer.cron) return `${timer.cron} (${timer.timezone || "UTC"})`;
  if (timer.every)
    return `every ${duration(timer.every)}${timer.timezone ? ` (${timer.timezone})` : ""}`;
  return timer.gap ? `${duration(timer.gap)} after each run` : "once";
}
