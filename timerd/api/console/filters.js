// The search forms above the tables, and their fields.

import { resetDialogs } from "./dialogs.js";
import { h } from "./dom.js";
import { enumWords } from "./format.js";
import { parseLabels } from "./labels.js";
import { remember, route } from "./route.js";

/**
 * A form whose fields are kept in the URL. It applies on Enter, or when a choice changes.
 * `values()` are the ones that were applied, and `typed()` those in the fields.
 */
export function filters(fields, onApply) {
  const entries = () => [...new FormData(form)];
  const typed = () => Object.fromEntries(entries().map(([name, text]) => [name, cleaned(text)]));
  const apply = () => {
    resetDialogs();
    applied = typed();
    remember(Object.fromEntries(entries()));
    return onApply();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    apply();
  };
  const onchange = (event) => event.target.matches("select") && apply();
  const form = h(
    "form.filters",
    { role: "search", onsubmit, onchange, oninput: resetDialogs },
    fields,
    h("button.primary", {}, "Search"),
  );
  let applied = typed();
  return {
    form,
    typed,
    values: () => applied,
    narrowed: () => Object.values(applied).some(Boolean),
    applyTyped: () => JSON.stringify(typed()) !== JSON.stringify(applied) && apply(),
  };
}

/** Drops the spaces and quotes that come with pasted text. Spaces within quotes count. */
const cleaned = (text) => text.replace(/^[\s\u200b]+|[\s\u200b]+$/g, "").replace(/^"(.+)"$/s, "$1");

export const timeFilter = (label, name) =>
  h(
    "label",
    {},
    label,
    h("input", { name, type: "datetime-local", max: "9999-12-31T00:00", value: route()[name] ?? "" }),
  );

export function textFilter(label, name, placeholder = "") {
  const value = route()[name] ?? "";
  return h(
    "label",
    {},
    label,
    h("input", {
      name,
      value,
      placeholder,
      type: "search",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: false,
    }),
  );
}

export const keyAndLabelFilters = () => [
  textFilter("Key", "key"),
  textFilter("Labels", "labels", "user=42, plan=pro"),
];

/** The values of a search, as the fields that the requests for timers and events share. */
export const filterOf = ({ prefix, callback, key, labels = "" }) => ({
  idPrefix: prefix,
  callback,
  key,
  labels: parseLabels(labels),
});

export function enumFilter(label, name, values) {
  const option = (value) =>
    h("option", { value, selected: value === route()[name] }, value ? enumWords(value) : "any");
  return h("label", {}, label, h("select", { name }, ["", ...values].map(option)));
}
