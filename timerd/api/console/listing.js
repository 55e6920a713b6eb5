// A live table over a listing RPC, a page at a time.

import { call } from "./api.js";
import { button, fill, h } from "./dom.js";
import { live } from "./components.js";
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
