// Whatever comes in front of the page: questions, the token prompt and toasts.

import { button, byId, h } from "./dom.js";

const TOAST_MS = 6000;

/** Resolves once the dialog closes: true if its form was submitted. */
function open(title, body, controls, { required = false } = {}) {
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
    dialog.onclose = () => {
      if (required && !submitted) return dialog.showModal();
      dialog.remove();
      resolve(submitted);
    };
  });
}

export const showDetails = (title, ...body) =>
  open(title, body, () => h("button", { autofocus: true }, "Close"));

/** The focus starts on the harmless answer. */
export const confirmed = (title, explanation, verb) =>
  open(title, [h("p", {}, explanation)], (close) => [
    button("Go back", close),
    h("button.danger", {}, verb),
  ]);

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

export function toast(text, tone = "good") {
  const element = h(`p.toast.${tone}`, {}, text);
  byId("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}
