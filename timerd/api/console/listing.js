// A live table over a listing RPC, a page at a time, and the form that filters it.

import { call } from "./api.js";
import { resetDialogs } from "./dialogs.js";
import { button, fill, h } from "./dom.js";
import { live } from "./components.js";
import { remember, route } from "./route.js";
import { table } from "./table.js";

const PAGE_SIZE = 50;

/**
 * Shows the `items(reply)` of `rpc` for `request(pageSize)`. `restart` begins a new search. The page
 * that it is on is kept in the browser's history, for Back and for a reload.
 */
export function listing({ rpc, request, items, signal, ...layout }) {
  const rows = table(layout);
  let tokens = history.state?.[rpc] ?? [""];
  let nextToken = "";
  const setPages = (pages) => {
    tokens = pages;
    nextToken = "";
    if (!signal.aborted) history.replaceState({ ...history.state, [rpc]: tokens }, "");
  };
  const turn = (pages) => {
    setPages(pages);
    rows.element.ariaBusy = "true";
    return refresh();
  };
  const previous = button("Previous", () => tokens.length > 1 && turn(tokens.slice(0, -1)));
  const next = button("Next", () => nextToken && turn([...tokens, nextToken]));
  const place = h("span.faint");
  const pager = h("div.pager", { hidden: true }, place, previous, next);

  async function load(signal) {
    const reply = await call(rpc, { ...request(PAGE_SIZE), pageToken: tokens.at(-1) }, signal);
    const found = items(reply);
    if (!found.length && tokens.length > 1) {
      setPages(tokens.slice(0, -1));
      return load(signal);
    }
    nextToken = reply.nextPageToken;
    rows.show(found);
    rows.element.ariaBusy = "false";
    fill(place, `Page ${tokens.length}`);
    // Not `disabled`, which would drop the focus on the last page.
    previous.ariaDisabled = String(tokens.length === 1);
    next.ariaDisabled = String(!nextToken);
    pager.hidden = tokens.length === 1 && !nextToken;
  }

  const { problem, refresh } = live(load, signal);
  return {
    element: h("div", {}, problem, rows.element, pager),
    refresh,
    restart() {
      rows.clear();
      pager.hidden = true;
      return turn([""]);
    },
  };
}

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

/** `choices` maps each value to its label. */
export function choiceFilter(label, name, choices) {
  const options = Object.entries(choices).map(([value, words]) =>
    h("option", { value, selected: value === route()[name] }, words),
  );
  return h("label", {}, label, h("select", { name }, options));
}
