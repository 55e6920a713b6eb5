// Polls the daemon, one request at a time and never in a hidden tab, and tracks overdue polls.

const OVERDUE_MS = 2500;
const RETRY_MS = 2000;
const TIMEOUT_MS = 4000;
const LONGEST_TIMEOUT_MS = 60_000;
// The interval is at least this many times what a load costs the daemon.
const COST_FACTOR = 20;
// These errors leave nothing on the page that could be out of date.
const CLIENT_ERRORS = ["PERMISSION_DENIED", "INVALID_ARGUMENT"];

/** The polls that are running. `changes` has an event whenever a load of one of them ends. */
export const polls = new Set();
export const changes = new EventTarget();

export const refreshAll = () => polls.forEach((poll) => poll.refresh());
document.addEventListener("visibilitychange", () => document.hidden || refreshAll());

/** Runs `load(signal)` until `signal` aborts. A `background` poll's age is not the page's. */
export class Poll {
  /** The error of the last load, if it failed. */
  error = null;
  loadedAt = null;
  #dueAt = performance.now();
  #timeoutMs = TIMEOUT_MS;
  /** How long the last two loads took. One slow load is as likely a stall as a costly query. */
  #tookMs = [0, 0];
  #round = null;
  #timer = null;
  #waiting = [];

  constructor(load, { signal, everyMs = 2000, background = false, onSettled = () => {} }) {
    Object.assign(this, { load, signal, everyMs, background, onSettled });
    polls.add(this);
    signal.addEventListener("abort", () => {
      polls.delete(this);
      this.#interrupt();
      this.#release();
    });
    queueMicrotask(this.refresh);
  }

  /** Whether what it shows should have been replaced by now. */
  get overdue() {
    const failed = this.error && !CLIENT_ERRORS.includes(this.error.code);
    return failed || performance.now() > this.#dueAt + OVERDUE_MS;
  }

  /** Drops the load in flight, whose reply would be out of date. Resolves after the next one. */
  refresh = () => {
    if (this.signal.aborted) return Promise.resolve();
    this.#dueAt = Math.min(this.#dueAt, performance.now());
    this.#run();
    return new Promise((resolve) => this.#waiting.push(resolve));
  };

  async #run() {
    this.#interrupt();
    if (document.hidden) return;
    const round = (this.#round = new AbortController());
    const started = performance.now();
    this.#timer = setTimeout(() => round.abort(), this.#timeoutMs);
    const error = await this.load(round.signal).then(
      () => null,
      (error) => error,
    );
    if (round !== this.#round) return;
    clearTimeout(this.#timer);
    const pauseMs = error ? this.#failed(round.signal.aborted) : this.#loaded(started);
    this.error = error;
    this.#dueAt = performance.now() + pauseMs;
    this.#timer = setTimeout(() => this.#run(), pauseMs);
    this.onSettled(error);
    this.#release();
    changes.dispatchEvent(new Event("change"));
  }

  #failed(timedOut) {
    if (!timedOut) return Math.min(this.everyMs, RETRY_MS);
    this.#timeoutMs = Math.min(2 * this.#timeoutMs, LONGEST_TIMEOUT_MS);
    return 0;
  }

  #loaded(started) {
    this.loadedAt = performance.now();
    const tookMs = this.loadedAt - started;
    this.#tookMs = [this.#tookMs[1], tookMs];
    this.#timeoutMs = Math.min(Math.max(TIMEOUT_MS, 3 * tookMs), LONGEST_TIMEOUT_MS);
    // The quickest poll shows how much of that time is the network's.
    const latest = [...polls].filter((poll) => !poll.background && poll.loadedAt);
    const networkMs = Math.min(...latest.map((poll) => poll.#tookMs[1]));
    return Math.max(this.everyMs, (Math.min(...this.#tookMs) - networkMs) * COST_FACTOR);
  }

  #interrupt() {
    clearTimeout(this.#timer);
    this.#round?.abort();
    this.#round = null;
  }

  #release() {
    for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
