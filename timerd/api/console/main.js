// The console's entry point: routing, navigation, the namespace menu and keyboard shortcuts.

import { call } from "./api.js";
import { clearToasts, resetDialogs, toast } from "./dialogs.js";
import { byId, fill, h } from "./dom.js";
import { compact, quoted } from "./format.js";
import { badge, refreshTimes } from "./components.js";
import { Poll } from "./poll.js";
import { href, remember, route } from "./route.js";
import {
  access,
  eachSession,
  hasRole,
  mayUse,
  session,
  setAccess,
  signOut,
  token,
} from "./session.js";
import { forgetStats, recordStats, stats } from "./stats.js";
import { setHeartbeat } from "./status.js";
import { applyTheme, switchTheme } from "./theme.js";
import { callbacksPage } from "./views/callbacks.js";
import { clusterPage } from "./views/cluster.js";
import { deadLettersPage } from "./views/dead-letters.js";
import { historyPage } from "./views/history.js";
import { namespacesPage } from "./views/namespaces.js";
import { overviewPage } from "./views/overview.js";
import { timerPage } from "./views/timer.js";
import { timersPage } from "./views/timers.js";

// A page is a function from a signal, which aborts when it is left, to its elements. It needs the
// read role unless it names another.
const PAGES = new Map([
  ["overview", { title: "Overview", open: overviewPage, role: "metrics" }],
  ["timers", { title: "Timers", open: timersPage }],
  ["callbacks", { title: "Callbacks", open: callbacksPage }],
  ["dead-letters", { title: "Dead letters", open: deadLettersPage }],
  ["history", { title: "History", open: historyPage }],
  ["cluster", { title: "Cluster", open: clusterPage }],
  ["namespaces", { title: "Namespaces", open: namespacesPage, role: "metrics" }],
  ["timer", { title: "Timer", open: timerPage, under: "timers" }],
]);
const NAMES_IN_MENU = 100;
const ALL_NAMESPACES = "*";
const main = document.querySelector("main");
const nav = document.querySelector("nav");

let cluster = null;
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
  cluster = watchedNamespace = null;
  forgetStats();
  resetDialogs();
  clearToasts();
  for (const element of [main, nav, byId("namespace"), byId("version")]) element.replaceChildren();
  byId("sign-out").hidden = true;
  document.title = "timerd";
  setHeartbeat(null);
}

/** Those that are in use, and those that the token names, which may still be empty. */
const knownNamespaces = () => [
  ...access().namespaces,
  ...access().allowed.filter((name) => !name.endsWith("*")),
];

/** Makes the URL name a namespace that the token may use. */
function chooseNamespace() {
  const asked = route().namespace;
  if (asked && mayUse(asked)) return;
  const known = knownNamespaces();
  const own = known.includes("default") ? "default" : known[0];
  const namespace = own ?? (mayUse("default") ? "default" : access().allowed[0].slice(0, -1));
  if (!asked) return remember({ namespace });
  // The filters and a timer's id were meant for the other namespace.
  history.replaceState(null, "", href(currentTab(), { namespace }));
  toast(`This token may not use the namespace in the link. Showing ${quoted(namespace)}.`, "warn");
}

function openPage() {
  if (!access()) return;
  chooseNamespace();
  const { namespace } = route();
  if (namespace !== watchedNamespace) watchNamespace(namespace);
  const { title, open, role = "read" } = PAGES.get(currentPage());
  pageAbort.abort();
  pageAbort = new AbortController();
  resetDialogs();
  const refusal = `This page needs the ${role} role, and the token has ${access().role}.`;
  main.replaceChildren(...(hasRole(role) ? open(pageAbort.signal) : [h("p.problem", {}, refusal)]));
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
  const first = !access();
  if (!setAccess(await call("ListNamespaces", {}, signal, ""))) return;
  if (first) openPage();
  showNamespaces();
  if (hasRole("read")) cluster = await call("GetCluster", {}, signal, "");
  showNavigation();
}

function showNavigation() {
  const current = currentTab();
  const dead = Number(stats.latest?.deadLetters ?? 0);
  const lost = cluster?.lostNodes.length;
  const tabs = [...PAGES].filter(
    ([page, { under, role = "read" }]) =>
      !under && hasRole(role) && (page !== "cluster" || cluster?.nodes.length),
  );
  const link = ([page, { title }]) =>
    h(
      "a",
      { href: href(page), ariaCurrent: page === current ? "page" : null },
      title,
      page === "dead-letters" && dead > 0 && badge(compact(dead), "bad"),
      page === "cluster" && lost > 0 && badge(`${lost} lost`, "bad"),
    );
  fill(nav, tabs.map(link));
  fill(byId("last-page"), String(tabs.length));
}

function showNamespaces() {
  const known = [...new Set(knownNamespaces())];
  const names = [...new Set([...known.slice(0, NAMES_IN_MENU), watchedNamespace])].sort();
  fill(
    byId("namespace"),
    names.map((name) => h("option", { value: name }, name)),
    known.length > NAMES_IN_MENU && h("option", { value: ALL_NAMESPACES }, "Find another…"),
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
  if (event.key === "/" && hasRole("read")) {
    event.preventDefault();
    if (route().page !== "timers") navigate(href("timers"));
    main.querySelector("input")?.select();
    main.querySelector("input")?.focus();
  } else if (/^[1-9]$/.test(event.key)) {
    nav.children[event.key - 1]?.click();
  }
}

applyTheme();
fill(byId("zone"), `Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`);
byId("theme").onclick = switchTheme;
byId("sign-out").onclick = () => {
  // The namespace, the filters and a timer's id are the last user's too.
  history.replaceState(null, "", `#/${currentTab()}`);
  signOut();
};
byId("namespace").onchange = ({ target }) =>
  navigate(
    target.value === ALL_NAMESPACES
      ? href("namespaces")
      : href(currentTab(), { namespace: target.value }),
  );
addEventListener("keydown", onKey);
addEventListener("hashchange", openPage);
eachSession(startSession);
