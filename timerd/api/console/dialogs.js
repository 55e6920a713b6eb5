// Overlays: confirmation dialogs, the token prompt and toasts.

import { button, byId, h } from "./dom.js";

const TOAST_MS = 6000;
let dialogs = new AbortController();

/**
 * Closes the open dialog, and drops any that still waits for the daemon. Returns a signal for the
 * next one, which aborts at the next call.
 */
export function resetDialogs() {
  dialogs.abort();
  dialogs = new AbortController();
  return dialogs.signal;
}

/** Resolves once the dialog closes: true if its form was submitted. `signal` closes it. */
function open(title, body, controls, { required = false, signal } = {}) {
  if (signal?.aborted) return Promise.resolve(false);
  let submitted = false;
  const form = h("form", { method: "dialog", onsubmit: () => (submitted = true) });
  const dialog = h("dialog", { ariaLabel: title }, form);
  form.append(
    h("h2", {}, title),
    ...body,
    h(
      "div.controls",
      {},
      controls(() => dialog.close()),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    signal?.addEventListener("abort", () => {
      dialog.remove();
      resolve(false);
    });
    dialog.onclose = () => {
      if (required && !submitted) return dialog.showModal();
      dialog.remove();
      resolve(submitted);
    };
  });
}

export const showDetails = (title, body, signal) =>
  open(title, body, () => h("button", { autofocus: true }, "Close"), { signal });

/** Asks the user to confirm. The focus starts on the harmless choice. */
export function confirmed([title, explanation, verb], signal) {
  const controls = (close) => [button("Go back", close), h("button.danger", {}, verb)];
  return open(title, [h("p", {}, explanation)], controls, { signal });
}

export async function askForToken(refused) {
  const input = h("input", {
    type: "password",
    name: "token",
    required: true,
    autocomplete: "current-password",
    pattern: "\\s*[!-~]+\\s*",
    title: "A token has no spaces or accents.",
  });
  const body = [
    h(
      "p",
      {},
      "This daemon asks for a token. It is kept in this tab until you close it or sign out.",
    ),
    ...(refused ? [h("p.problem", { role: "alert" }, "The daemon does not know that token.")] : []),
    h("label", {}, "Token", input),
  ];
  await open("Sign in", body, () => h("button.primary", {}, "Sign in"), { required: true });
  return input.value.trim();
}

/** A toast that stays until the element that it returns is removed. */
export const notice = (tone, ...content) =>
  byId("toasts").appendChild(h(`p.toast.${tone}`, {}, ...content));

export function toast(text, tone = "good") {
  const element = notice(tone, text);
  setTimeout(() => element.remove(), TOAST_MS);
}

export const clearToasts = () => byId("toasts").replaceChildren();
