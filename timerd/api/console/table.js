// A table that is updated in place, so that live data never takes the focus or a selection.

import { fill, h } from "./dom.js";

// A pointer that has just moved may be about to click. One that rests, or has clicked, is not.
const AIM_MS = 2000;
let aimingUntil = 0;
addEventListener("pointermove", () => (aimingUntil = performance.now() + AIM_MS));
for (const type of ["click", "keydown"]) addEventListener(type, () => (aimingUntil = 0));

/**
 * Each column has a `title`, a `cell(item)`, and perhaps a `kind`, which is its CSS class. A column
 * that is false is left out.
 */
export function table({ columns: given, key, empty }) {
  const columns = given.filter(Boolean);
  const cell = (tag, { kind }) => (kind ? `${tag}.${kind}` : tag);
  const head = h(
    "tr",
    {},
    columns.map((column) => h(cell("th", column), { scope: "col" }, column.title)),
  );
  const body = h("tbody");
  const note = h("p.empty", {}, "Loading…");
  const element = h(
    "div.table",
    { tabIndex: -1 },
    h("table", {}, h("thead", {}, head), body),
    note,
  );
  let rows = new Map();

  function show(items) {
    const keys = items.map(key);
    const moved = JSON.stringify(keys) !== JSON.stringify([...rows.keys()]);
    // Another timer's button must not slide under a pointer that is about to click.
    if (moved && performance.now() < aimingUntil && body.querySelector("button:hover")) return;

    const focused = body.contains(document.activeElement) && document.activeElement;
    const blank = () =>
      h(
        "tr",
        {},
        columns.map((column) => {
          const element = h(cell("td", column));
          element.dataset.label = column.title; // shown in place of the head on a phone
          return element;
        }),
      );
    rows = new Map(keys.map((name) => [name, rows.get(name) ?? blank()]));
    items.forEach((item, index) => {
      const { cells } = rows.get(keys[index]);
      columns.forEach((column, place) => fill(cells[place], column.cell(item)));
    });
    if (moved) {
      const stillFocused = body.contains(document.activeElement) && document.activeElement;
      body.replaceChildren(...rows.values());
      if (focused)
        (stillFocused.isConnected ? stillFocused : element).focus({ preventScroll: true });
    }
    note.hidden = items.length > 0;
    fill(note, typeof empty === "function" ? empty() : empty);
  }

  function clear() {
    rows = new Map();
    body.replaceChildren();
    note.hidden = false;
    fill(note, "Loading…");
  }

  return { element, show, clear };
}
