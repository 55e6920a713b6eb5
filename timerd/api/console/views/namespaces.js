// The page that sums up all the namespaces of the token, those with the oldest backlog first.

import { call, callWithin } from "../api.js";
import { fill, h } from "../dom.js";
import { count, plural, quoted } from "../format.js";
import { filters, textFilter } from "../filters.js";
import { faint, heading, live, namespaceLink, number, relative, tile } from "../components.js";
import { href } from "../route.js";
import { access, mayUse } from "../session.js";
import { table } from "../table.js";
import { byOldestDue, callbackColumns } from "./callbacks.js";

const ROWS = 100;
const NODE_TIMEOUT_MS = 3000;

const byTrouble = (a, b) =>
  byOldestDue(a, b) || b.deadLetters - a.deadLetters || b.timers - a.timers;

export function namespacesPage(signal) {
  const countColumn = (title, field, tone) => ({
    title,
    kind: "number",
    cell: (row) => (field in row ? number(row[field], tone) : faint("–")),
  });
  const rows = table({
    columns: [
      { title: "Namespace", kind: "wide", cell: ({ name }) => namespaceLink(name) },
      countColumn("Timers", "timers"),
      countColumn("In flight", "inFlight"),
      countColumn("Dead letters", "deadLetters", "bad"),
      callbackColumns.oldest,
    ],
    key: ({ name }) => name,
    empty: () => {
      const { name } = search.values();
      if (!name) return "No namespace is in use.";
      const usable = /^[\w.-]{1,128}$/.test(name) && mayUse(name);
      const open = h("a", { href: href("overview", { namespace: name }) }, `Open ${quoted(name)}`);
      return ["No namespace matches. ", usable && open];
    },
  });
  const tiles = h("div.tiles");
  const gaps = h("p.problem", { hidden: true });
  const partial = h("p.pager.faint");

  const load = async (signal) => {
    const { name } = search.values();
    const { replies, silent } = await askEachNode({ summaries: ROWS, nameContains: name }, signal);
    const summaries = replies.flatMap((reply) => reply.summaries).sort(byTrouble);
    const busy = new Map(summaries.map((row) => [row.name, row]));
    const others = access().namespaces.filter(
      (other) => !busy.has(other) && other.toLowerCase().includes(name.toLowerCase()),
    );
    const all = [...busy.values(), ...others.map((name) => ({ name }))];
    const exact = all.filter((row) => row.name === name);
    rows.show([...new Set([...exact, ...all])].slice(0, ROWS));
    const totals = replies.map(({ total }) => total ?? {});
    fill(tiles, sums(all.length, totals));
    fill(partial, all.length > ROWS && `${ROWS} of ${count(all.length)}. Search to find another.`);
    gaps.hidden = !silent;
    fill(gaps, `${plural(silent, "node")} did not answer, so some namespaces are not counted.`);
  };
  const { problem, refresh } = live(load, signal);
  const search = filters([textFilter("Name contains", "name")], () => {
    rows.clear();
    return refresh();
  });
  return [
    heading("Namespaces"),
    gaps,
    tiles,
    h("section.card", {}, search.form, problem, rows.element, partial),
  ];
}

/** A node sums up only its own namespaces. One that is silent must not hide the others. */
async function askEachNode(request, signal) {
  const { oneOfEachNode } = access();
  if (oneOfEachNode.length < 2)
    return { replies: [await call("Stats", request, signal, oneOfEachNode[0])], silent: 0 };
  const results = await Promise.allSettled(
    oneOfEachNode.map((namespace) => callWithin(NODE_TIMEOUT_MS, "Stats", request, namespace)),
  );
  signal.throwIfAborted();
  const replies = results.flatMap(({ value }) => value ?? []);
  if (!replies.length) throw results[0].reason;
  // After a failover, two of the names can lead to one node.
  const distinct = new Map(replies.map((reply) => [reply.summaries[0]?.name, reply]));
  return { replies: [...distinct.values()], silent: results.length - replies.length };
}

function sums(namespaces, totals) {
  const sum = (field) => totals.reduce((sum, total) => sum + Number(total[field] ?? 0), 0);
  const [{ oldestDue }] = totals.toSorted(byOldestDue);
  const dead = sum("deadLetters");
  return [
    tile("Namespaces", count(namespaces), "that this token may use"),
    tile("Timers", count(sum("timers")), `${count(sum("inFlight"))} in flight`),
    tile("Dead letters", count(dead), "out of attempts", dead ? "bad" : "strong"),
    tile("Oldest due", oldestDue ? relative(oldestDue) : "–", "apart from paused callbacks"),
  ];
}
