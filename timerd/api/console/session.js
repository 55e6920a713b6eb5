// Signing in and out. A session, and all that it shows, lasts until the token or its rights change.

import { askForToken } from "./dialogs.js";

const TOKEN = "timerd-token";
const ROLES = ["metrics", "read", "write", "admin"];
const allowed = new Set();
let current = new AbortController();
let onStart = () => {};
let listed = null;

export const token = () => sessionStorage.getItem(TOKEN);

/** Aborts when the current session ends. */
export const session = () => current.signal;

/** The latest reply of ListNamespaces, or null until this session has had one. */
export const access = () => listed;

export const hasRole = (role) => ROLES.indexOf(listed?.role) >= ROLES.indexOf(role);

export const mayUse = (name) =>
  listed.allowed.some((own) => (own.endsWith("*") ? name.startsWith(own.slice(0, -1)) : own === name));

/** Starts a new session, and returns false, if the token's rights have changed. */
export function setAccess(reply) {
  const rights = ({ role, allowed }) => `${role} ${allowed}`;
  if (listed && rights(listed) !== rights(reply)) restart();
  else listed = reply;
  return listed === reply;
}

/** Calls `start` now, and at the start of each later session. */
export function eachSession(start) {
  onStart = start;
  start();
  // A page that Back brings out of the browser's cache may be another user's.
  addEventListener("pageshow", ({ persisted }) => persisted && !session().aborted && restart());
}

export function signOut() {
  sessionStorage.removeItem(TOKEN);
  restart();
}

/** Ends the session if `status` says that the token is unknown, or has lost the right to `call`. */
export function checkAccess(call, status) {
  if (status === 401) signIn();
  else if (status === 403 && allowed.has(call)) restart();
  else if (status === 200 || status === 404) allowed.add(call);
}

async function signIn() {
  const refused = Boolean(token());
  sessionStorage.removeItem(TOKEN);
  end();
  sessionStorage.setItem(TOKEN, await askForToken(refused));
  restart();
}

function end() {
  listed = null;
  current.abort();
}

function restart() {
  end();
  current = new AbortController();
  allowed.clear();
  onStart();
}
