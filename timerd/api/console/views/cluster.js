// The page that lists a cluster's nodes, and which of them owns each namespace.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { count, plural } from "../format.js";
import {
  badge,
  card,
  clipped,
  faint,
  heading,
  live,
  moment,
  namespaceLink,
  number,
  relative,
} from "../components.js";
import { route } from "../route.js";
import { table } from "../table.js";

const MOST_PLACEMENTS = 200;

export function clusterPage(signal) {
  const nodes = table({
    columns: [
      { title: "Node", kind: "wide", cell: ({ id }) => clipped(id, "span.id") },
      { title: "Address", kind: "medium", cell: ({ address }) => clipped(address) },
      {
        title: "Status",
        cell: ({ lost, leaving, answered }) => [
          lost ? badge("lost", "bad") : leaving ? badge("leaving", "warn") : badge("up", "good"),
          answered && badge("this node"),
        ],
      },
      { title: "Owns", kind: "number", cell: ({ owns }) => number(owns) },
      { title: "Started", kind: "number", cell: ({ started }) => started && relative(started) },
    ],
    key: ({ id }) => id,
    empty: "This daemon stands alone.",
  });
  const placements = table({
    columns: [
      { title: "Namespace", kind: "wide", cell: ({ namespace }) => namespaceLink(namespace) },
      {
        title: "Owner",
        kind: "medium",
        cell: ({ owner }) => (owner ? clipped(owner, "span.id") : badge("no owner", "bad")),
      },
      { title: "Epoch", kind: "number", cell: ({ epoch }) => number(epoch) },
    ],
    key: ({ namespace }) => namespace,
    empty: "No namespace is placed.",
  });
  const partial = faint("");
  const alarm = h("div.problem", { hidden: true });

  const load = async (signal) => {
    const cluster = await call("GetCluster", {}, signal, "");
    const withCounts = (node) => ({
      ...node,
      answered: node.id === cluster.nodeId,
      owns: cluster.placements.filter(({ owner }) => owner === node.id).length,
    });
    nodes.show([...cluster.nodes, ...cluster.lostNodes].map(withCounts));
    const warnings = risks(cluster).map((words) => h("p", {}, words));
    alarm.hidden = !warnings.length;
    fill(alarm, warnings);
    // If the list has to be cut, the chosen namespace and those with no owner stay in it.
    const chosen = route().namespace;
    const rank = ({ namespace, owner }) => (namespace === chosen ? 0 : owner ? 2 : 1);
    const all = cluster.placements.sort((a, b) => rank(a) - rank(b));
    placements.show(all.slice(0, MOST_PLACEMENTS));
    fill(partial, all.length > MOST_PLACEMENTS && `${MOST_PLACEMENTS} of ${count(all.length)}`);
  };
  const { problem } = live(load, signal);
  return [
    heading("Cluster"),
    alarm,
    card("Nodes", null, problem, nodes.element),
    card("Namespaces", partial, placements.element),
  ];
}

function risks({ nodes, lostNodes, placements }) {
  const unowned = placements.filter(({ owner }) => !owner).length;
  const left = nodes.filter(({ leaving }) => !leaving).length;
  const loss = ({ address, lost, namespaces }) => [
    `The node at ${address} was lost at `,
    moment(lost),
    `. It owned ${plural(namespaces, "namespace")}.`,
    namespaces > 0 && " Confirmed timers are safe, but events that were out may be sent twice.",
  ];
  return [
    ...lostNodes.map(loss),
    unowned > 0 && `Nothing fires in ${plural(unowned, "namespace")} until a node takes over.`,
    lostNodes.length > 0 &&
      (left > 1
        ? `${count(left)} nodes are left to carry the load.`
        : "One node is left. If it fails too, nothing fires until another starts."),
  ].filter(Boolean);
}
