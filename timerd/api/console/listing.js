// A live table over a listing RPC, a page at a time, and the form that filters it.

import { call } from "./api.js";
import { button, fill, h } from "./dom.js";
import { live } from "./parts.js";
import { remember, route } from "./route.js";
import { table } from "./table.js";

const PAGE_SIZE = 50;

/** Shows the `field` of what `rpc` answers to `request()`. `restart` goes back to the first page. */
export function listing({ rpc, request, field, signal, ...layout }) {
  const rows = table(layout);
  let tokens = [""];
  let nextToken = "";
  const turn = (pages) => {
    tokens = pages;
    nextToken = "";
    rows.element.ariaBusy = "true";
    refresh();
  };
  const previous = button("Previous", () => tokens.length > 1 && turn(tokens.slice(0, -1)));
  const next = button("Next", () => nextToken && turn([...tokens, nextToken]));
  const place = h("span.faint");
  const pager = h("div.pager", { hidden: true }, place, previous, next);

  async function load() {
    const asked = tokens;
    let reply;
    try {
      reply = await call(rpc, {
        ...(await request()),
        pageSize: PAGE_SIZE,
        pageToken: asked.at(-1),
      });
    } catch (error) {
      // A page token ends with the daemon that made it.
      if (error.code === "ABORTED" && asked.length > 1) return turn([""]);
      throw error;
    }
    if (asked !== tokens) return;
    nextToken = reply.nextPageToken;
    rows.show(reply[field]);
    rows.element.ariaBusy = "false";
    fill(place, `Page ${tokens.length}`);
    // Not `disabled`, which would drop the focus on the last page.
    previous.ariaDisabled = String(tokens.length === 1);
    next.ariaDisabled = String(!nextToken);
    pager.hidden = tokens.length === 1 && !nextToken;
  }

  const { problem, refresh } = live(load, { everyMs: 2000, signal });
  return {
    element: h("div", {}, problem, rows.element, pager),
    refresh,
    restart: () => turn([""]),
  };
}

/** A form whose fields are kept in the URL. It applies on Enter, or when a choice changes. */
export function filters(fields, apply) {
  const onsubmit = (event) => {
    event.preventDefault();
    remember(Object.fromEntries(new FormData(form)));
    apply();
  };
  const onchange = (event) => event.target.matches("select") && form.requestSubmit();
  const form = h(
    "form.filters",
    { role: "search", onsubmit, onchange },
    fields,
    h("button.primary", {}, "Search"),
  );
  return form;
}

export function textFilter(label, name) {
  const value = route()[name] ?? "";
  return h(
    "label",
    {},
    label,
    h("input", { name, value, type: "search", autocomplete: "off", spellcheck: false }),
  );
}

/** `choices` maps each value to its words. */
export function choiceFilter(label, name, choices) {
  const options = Object.entries(choices).map(([value, words]) =>
    h("option", { value, selected: value === route()[name] }, words),
  );
  return h("label", {}, label, h("select", { name }, options));
}
