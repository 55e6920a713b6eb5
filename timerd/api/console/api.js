// Calls the daemon's JSON API. Errors have the daemon's `code` and `message`.

import { route } from "./route.js";
import { checkAccess, session, token } from "./session.js";

const FIRST_TIMEOUT_MS = 4000;
const RESEND_PAUSE_MS = 500;
// The daemon remembers a request id for 60 s. A later resend could take effect a second time.
const RESEND_FOR_MS = 50_000;
// A resend gets these only if the first request did, so they prove that nothing was changed.
const FINAL = ["INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION"];

const failure = (code, message) => Object.assign(new Error(message), { code });

const noReply = () => failure("UNAVAILABLE", "The daemon does not answer.");

/** One request. Once `signal` aborts or the session ends, its reply is never returned. */
export async function call(rpc, request, signal, namespace = route().namespace) {
  const wanted = AbortSignal.any([signal, session()]);
  const headers = { "content-type": "application/json" };
  // This leaves a valid name as it is, and lets the daemon say what is wrong with any other.
  if (namespace) headers["timerd-namespace"] = encodeURIComponent(namespace);
  if (token()) headers.authorization = `Bearer ${token()}`;
  const options = { method: "POST", headers, body: JSON.stringify(request), signal: wanted };
  const response = await fetch(`v1/${rpc}`, options).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (wanted.aborted || !response) throw noReply();
  checkAccess(`${rpc} ${namespace}`, response.status);
  if (response.ok && body) return body;
  // A reply that was cut short, or a gateway's error, says nothing of what the daemon did.
  const known =
    response.status < 500 ? body?.code : ["UNAVAILABLE", "INTERNAL"].includes(body?.code);
  throw known && response.status !== 408 ? failure(body.code, body.message) : noReply();
}

/** Like `call`, with a time limit in place of a signal. */
export async function callWithin(ms, rpc, request, namespace) {
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(), ms);
  return call(rpc, request, limit.signal, namespace).finally(() => clearTimeout(timer));
}

/**
 * Resends a change until it gets a reply, always with the same request id and token. The code of
 * the error is UNKNOWN if the change may have taken effect.
 */
export async function change(rpc, request, namespace) {
  const user = session();
  // `randomUUID` is missing on plain HTTP, except at localhost.
  const requestId = crypto.getRandomValues(new Uint32Array(4)).join("-");
  // The monotonic clock can stop while the computer sleeps, and the wall clock can be set back.
  const [wall, monotonic] = [Date.now(), performance.now()];
  const elapsed = () => Math.max(Date.now() - wall, performance.now() - monotonic);
  for (let resent = false; ; resent = true) {
    try {
      const timeoutMs = Math.min(FIRST_TIMEOUT_MS + elapsed() / 2, 20_000);
      return await callWithin(timeoutMs, rpc, { ...request, requestId }, namespace);
    } catch (error) {
      const { code, message } = error;
      if (FINAL.includes(code) || !(resent || code === "UNAVAILABLE" || code === "INTERNAL"))
        throw error;
      const passing = code === "UNAVAILABLE" || code === "RESOURCE_EXHAUSTED";
      if (passing) await new Promise((resolve) => setTimeout(resolve, RESEND_PAUSE_MS));
      if (!passing || user.aborted || elapsed() > RESEND_FOR_MS) throw failure("UNKNOWN", message);
    }
  }
}
