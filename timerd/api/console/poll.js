// Repeats a load gently: never two at once, never in a hidden tab, and rarely if it is slow.

// A load that took a second is followed by this many seconds of rest.
const REST_FACTOR = 20;

/** Runs `load` until `signal` aborts. Returns a function that has it run again at once. */
export function poll(load, { everyMs, signal, restFactor = REST_FACTOR }) {
  let wanted = false;
  let wake = () => {};
  const rest = (ms) =>
    new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, ms);
    });

  (async () => {
    while (!signal.aborted) {
      if (document.hidden) {
        await new Promise((resolve) =>
          document.addEventListener("visibilitychange", resolve, { once: true }),
        );
        continue;
      }
      wanted = false;
      const started = performance.now();
      await load();
      if (!wanted) await rest(Math.max(everyMs, (performance.now() - started) * restFactor));
    }
  })();

  return () => {
    wanted = true;
    wake();
  };
}
