// The console's entry point: routing, navigation, the namespace menu, theme and keyboard shortcuts.

import { call } from "./api.js";
import { clearToasts, resetDialogs } from "./dialogs.js";
import { byId, fill, h } from "./dom.js";
import { compact } from "./format.js";
import { badge, refreshTimes } from "./components.js";
import { Poll } from "./poll.js";
import { href, remember, route } from "./route.js";
import { eachSession, session, signOut, token } from "./session.js";
import { forgetStats, recordStats, stats } from "./stats.js";
import { setHeartbeat } from "./status.js";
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
let watchedNamespace = null;
let pageAbort = new AbortController();
let statsAbort = new AbortController();

function currentPage() {
  const { page, id } = route();
  if (page === "timer" && !id) return "timers";
  return PAGES.has(page) ? page : "overview";
}

const currentTab = () => PAGES.get(currentPage()).under ?? currentPage();

function startSession() {
  session().addEventListener("abort", clearPage);
  byId("sign-out").hidden = !token();
  setHeartbeat(new Poll(loadDaemon, { everyMs: 5000, background: true, signal: session() }));
}

/** Removes all that the previous token could see. */
function clearPage() {
  pageAbort.abort();
  statsAbort.abort();
  namespaces = watchedNamespace = null;
  clustered = false;
  forgetStats();
  resetDialogs();
  clearToasts();
  for (const element of [main, nav, byId("namespace"), byId("version")]) element.replaceChildren();
  byId("sign-out").hidden = true;
  document.title = "timerd";
  setHeartbeat(null);
}

function openPage() {
  if (!namespaces) return;
  const fallback = namespaces.includes("default") ? "default" : (namespaces[0] ?? "default");
  remember({ namespace: route().namespace || fallback });
  const { namespace } = route();
  if (namespace !== watchedNamespace) watchNamespace(namespace);
  const { title, open } = PAGES.get(currentPage());
  pageAbort.abort();
  pageAbort = new AbortController();
  resetDialogs();
  main.replaceChildren(...open(pageAbort.signal));
  document.title = `${title} · ${namespace} · timerd`;
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
  showNavigation();
  showNamespaces();
}

function watchNamespace(namespace) {
  statsAbort.abort();
  statsAbort = new AbortController();
  watchedNamespace = namespace;
  forgetStats();
  const load = async (signal) => {
    const reply = await call("Stats", {}, signal, namespace);
    recordStats(reply);
    refreshTimes();
    showNavigation();
    fill(byId("version"), `timerd ${reply.version}`);
  };
  setHeartbeat(new Poll(load, { everyMs: 1000, signal: statsAbort.signal }));
}

async function loadDaemon(signal) {
  const first = !namespaces;
  ({ namespaces } = await call("ListNamespaces", {}, signal, ""));
  if (first) openPage();
  showNamespaces();
  // A token with the metrics role may not ask, and then gets no tab.
  const { nodes } = await call("GetCluster", {}, signal, "").catch((error) => {
    if (error.code !== "PERMISSION_DENIED" || signal.aborted) throw error;
    return { nodes: [] };
  });
  clustered = nodes.length > 0;
  showNavigation();
}

function showNavigation() {
  const current = currentTab();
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
  const names = [...new Set([...namespaces, watchedNamespace])].sort();
  fill(
    byId("namespace"),
    names.map((name) => h("option", { value: name }, name)),
  );
  byId("namespace").value = watchedNamespace;
}

function navigate(link) {
  history.pushState(null, "", link);
  openPage();
}

function onKey(event) {
  const typing = event.target.closest("input, select, dialog");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    if (route().page !== "timers") navigate(href("timers"));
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
byId("sign-out").onclick = () => {
  // The namespace, the filters and a timer's id are the last user's too.
  history.replaceState(null, "", `#/${currentTab()}`);
  signOut();
};
byId("namespace").onchange = ({ target }) =>
  navigate(href(currentTab(), { namespace: target.value }));
addEventListener("keydown", onKey);
addEventListener("hashchange", openPage);
eachSession(startSession);
