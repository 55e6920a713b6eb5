// The frame around the pages: navigation, the namespace, the daemon's status, theme and keys.

import { call, signOut } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { compact } from "./format.js";
import { badge, refreshTimes } from "./parts.js";
import { poll } from "./poll.js";
import { href, remember, route } from "./route.js";
import { forgetStats, recordStats, stats } from "./stats.js";
import { callbacksPage } from "./views/callbacks.js";
import { clusterPage } from "./views/cluster.js";
import { deadLettersPage } from "./views/dead-letters.js";
import { historyPage } from "./views/history.js";
import { overviewPage } from "./views/overview.js";
import { timerPage } from "./views/timer.js";
import { timersPage } from "./views/timers.js";

// A page is a function from a signal, which aborts when it is left, to its elements.
const PAGES = new Map([
  ["overview", { title: "Overview", open: overviewPage }],
  ["timers", { title: "Timers", open: timersPage }],
  ["callbacks", { title: "Callbacks", open: callbacksPage }],
  ["dead-letters", { title: "Dead letters", open: deadLettersPage }],
  ["history", { title: "History", open: historyPage }],
  ["cluster", { title: "Cluster", open: clusterPage }],
  ["timer", { title: "Timer", open: timerPage, under: "timers" }],
]);
const THEME = "timerd-theme";
const main = document.querySelector("main");
const nav = document.querySelector("nav");

let namespaces = null;
let clustered = false;
let watched = null;
let visit = new AbortController();
let watch = new AbortController();

const currentPage = () => (PAGES.has(route().page) ? route().page : "overview");

function openPage() {
  if (!namespaces) return;
  const fallback = namespaces.includes("default") ? "default" : (namespaces[0] ?? "default");
  remember({ namespace: route().namespace || fallback });
  const { namespace } = route();
  if (namespace !== watched) watchNamespace(namespace);
  const { title, open } = PAGES.get(currentPage());
  visit.abort();
  visit = new AbortController();
  main.replaceChildren(...open(visit.signal));
  document.title = `${title} · ${namespace} · timerd`;
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
  showNavigation();
  showNamespaces();
}

function watchNamespace(namespace) {
  watch.abort();
  watch = new AbortController();
  watched = namespace;
  forgetStats();
  const { signal } = watch;
  const load = async () => {
    try {
      const reply = await call("Stats", {}, namespace);
      if (signal.aborted) return;
      recordStats(reply);
      refreshTimes();
      showNavigation();
      fill(byId("version"), `timerd ${reply.version}`);
      if (reply.daemonPaused)
        showStatus("Paused", "warn", "This daemon was started with --paused, and fires nothing.");
      else showStatus("Live", "good");
    } catch (error) {
      if (!signal.aborted) showFailure(error);
    }
  };
  poll(load, { everyMs: 1000, restFactor: 0, signal });
}

async function loadDaemon() {
  const first = !namespaces;
  try {
    ({ namespaces } = await call("ListNamespaces"));
  } catch (error) {
    showFailure(error);
    if (error.code !== "UNAVAILABLE") namespaces ??= [];
  }
  if (!namespaces) return;
  if (first) openPage();
  showNamespaces();
  if (first || !clustered) {
    // A token with the metrics role may not ask, and then gets no tab.
    clustered = await call("GetCluster").then(
      ({ nodes }) => nodes.length > 0,
      () => false,
    );
    showNavigation();
  }
}

function showNavigation() {
  const current = PAGES.get(currentPage()).under ?? currentPage();
  const dead = Number(stats.latest?.deadLetters ?? 0);
  const tabs = [...PAGES].filter(
    ([page, { under }]) => !under && (clustered || page !== "cluster"),
  );
  const link = ([page, { title }]) =>
    h(
      "a",
      { href: href(page), ariaCurrent: page === current ? "page" : null },
      title,
      page === "dead-letters" && dead > 0 && badge(compact(dead), "bad"),
    );
  fill(nav, tabs.map(link));
  fill(byId("last-page"), String(tabs.length));
}

function showNamespaces() {
  const names = [...new Set([...namespaces, watched])].sort();
  fill(
    byId("namespace"),
    names.map((name) => h("option", { value: name }, name)),
  );
  byId("namespace").value = watched;
}

function showStatus(word, tone, explanation = "") {
  byId("status").className = `badge ${tone}`;
  fill(byId("status"), word);
  byId("banner").hidden = !explanation;
  fill(byId("banner"), explanation);
}

function showFailure({ code, message }) {
  if (code === "UNAVAILABLE")
    showStatus("Offline", "bad", `${message} What you see may be out of date.`);
  else showStatus("Refused", "bad", message);
}

function go(link) {
  history.pushState(null, "", link);
  openPage();
}

function onKey(event) {
  const typing = event.target.closest("input, select, dialog");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    if (route().page !== "timers") go(href("timers"));
    main.querySelector("input")?.select();
    main.querySelector("input")?.focus();
  } else if (/^[1-9]$/.test(event.key)) {
    nav.children[event.key - 1]?.click();
  }
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (localStorage.getItem(THEME) || system) === "dark" ? "light" : "dark";
  // Switching back to the system's theme follows the system again.
  localStorage.setItem(THEME, theme === system ? "" : theme);
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
  stats.dispatchEvent(new Event("change"));
}

applyTheme();
byId("theme").onclick = switchTheme;
byId("sign-out").onclick = signOut;
byId("namespace").onchange = ({ target }) =>
  go(href(PAGES.get(currentPage()).under ?? currentPage(), { namespace: target.value }));
addEventListener("keydown", onKey);
addEventListener("hashchange", openPage);
poll(loadDaemon, { everyMs: 5000, restFactor: 0, signal: new AbortController().signal });
