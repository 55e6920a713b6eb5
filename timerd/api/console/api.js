// Calls the daemon's JSON API, and asks for a token when it wants one.

import { askForToken } from "./dialogs.js";
import { byId } from "./dom.js";
import { route } from "./route.js";

const TOKEN = "timerd-token";
let signingIn = null;

/** The response, or an error with the daemon's `code` and `message`. */
export async function call(rpc, request = {}, namespace = route().namespace) {
  for (;;) {
    await signingIn;
    const token = sessionStorage.getItem(TOKEN);
    byId("sign-out").hidden = !token;
    const { status, body } = await post(rpc, request, namespace, token);
    if (status === 200) return body;
    if (status !== 401) throw Object.assign(new Error(body.message), { code: body.code });
    if (token === sessionStorage.getItem(TOKEN)) signingIn ??= signIn(Boolean(token));
  }
}

export function signOut() {
  sessionStorage.removeItem(TOKEN);
  location.reload();
}

async function signIn(refused) {
  sessionStorage.removeItem(TOKEN);
  sessionStorage.setItem(TOKEN, await askForToken(refused));
  signingIn = null;
}

async function post(rpc, request, namespace, token) {
  const headers = { "content-type": "application/json" };
  if (namespace) headers["timerd-namespace"] = namespace;
  if (token) headers.authorization = `Bearer ${token}`;
  try {
    const body = JSON.stringify(request);
    const signal = AbortSignal.timeout(60_000);
    const response = await fetch(`v1/${rpc}`, { method: "POST", headers, body, signal });
    return { status: response.status, body: await response.json() };
  } catch {
    return { status: 503, body: { code: "UNAVAILABLE", message: "The daemon does not answer." } };
  }
}
