// Follows the namespace's Stats, and turns its running totals into rates and lateness quantiles.

const KEPT_POINTS = 600;
// Between samples further apart, as in a hidden tab, the charts show a gap and not an average.
const LONGEST_STEP_S = 10;

export const stats = Object.assign(new EventTarget(), { latest: null, points: [] });
let latestAt = 0;

/** The daemon's clock in milliseconds, which may be a manual one or differ from the browser's. */
export const daemonNow = () => (stats.latest ? Date.parse(stats.latest.now) : Date.now());

export function forgetStats() {
  Object.assign(stats, { latest: null, points: [] });
}

export function recordStats(reply) {
  const time = Date.now() / 1000;
  if (stats.latest && time > latestAt) {
    stats.points.push({ time, ...difference(stats.latest, reply, time - latestAt) });
    stats.points.splice(0, stats.points.length - KEPT_POINTS);
  }
  stats.latest = reply;
  latestAt = time;
  stats.dispatchEvent(new Event("change"));
}

/** What happened between two Stats. Empty if that is unknown, as after a restart. */
export function difference(before, after, seconds) {
  const gain = (read) => Number(read(after) ?? 0) - Number(read(before) ?? 0);
  const outcomes = (...names) =>
    names.reduce((sum, name) => sum + gain((s) => s.outcomes[name]), 0);
  const counts = after.latenessCounts.map((_, index) => gain((s) => s.latenessCounts[index]));
  const rates = {
    scheduled: gain((s) => s.scheduled) / seconds,
    delivered: outcomes("delivered") / seconds,
    failed: outcomes("failed", "timed_out", "disconnected", "dead") / seconds,
  };
  if (seconds > LONGEST_STEP_S || Math.min(...counts, ...Object.values(rates)) < 0) return {};
  const bounds = after.latenessBoundsSeconds;
  return {
    ...rates,
    counts,
    p50: quantile(0.5, bounds, counts),
    p99: quantile(0.99, bounds, counts),
  };
}

/** Interpolates linearly within the bucket, as Prometheus does. Null with no counts. */
export function quantile(share, bounds, counts) {
  let rank = share * counts.reduce((sum, count) => sum + Number(count), 0);
  if (!rank) return null;
  for (const [index, upper] of bounds.entries()) {
    const lower = bounds[index - 1] ?? 0;
    if (rank <= counts[index]) return lower + ((upper - lower) * rank) / counts[index];
    rank -= counts[index];
  }
  return bounds.at(-1);
}
