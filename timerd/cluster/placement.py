"""Balances namespaces over nodes: decides which should own and which should follow each.

Every node works this out from the same view, and does only its own part. Nodes that disagree
for a moment waste a little work, and no more: only the leases decide.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from timerd.cluster.registry import View


class Placement(NamedTuple):
    """The nodes that one namespace should be on."""

    owner: str  # the current one, or the successor of a dead one
    follower: str  # the node that should keep a warm copy, if there is one
    moving: bool  # whether `follower` should become the owner once it has that copy


def plan(view: View) -> dict[str, Placement]:
    """Moves as few namespaces as it takes to leave no node with two more than another."""
    staying = [node for node, member in view.members.items() if not member.leaving]
    leases = view.leases
    if not staying:
        living = (name for name, lease in leases.items() if lease.owner in view.members)
        return {name: Placement(leases[name].owner, "", False) for name in living}

    def follower(name: str) -> str:
        return leases[name].follower

    def successor(name: str) -> str:
        return leases[name].owner if leases[name].owner in staying else follower(name)

    owners = _spread(leases, staying, successor, follower, lambda name: "")
    settled = [name for name in leases if leases[name].owner == owners[name] and len(staying) > 1]
    followers = _spread(settled, staying, follower, lambda name: "", owners.__getitem__)
    placements = {}
    for name, lease in leases.items():
        if lease.owner == owners[name]:
            placements[name] = Placement(lease.owner, followers.get(name, ""), False)
        elif lease.owner in view.members:
            placements[name] = Placement(lease.owner, owners[name], True)
        else:  # a warm copy comes before an even spread, which can be fixed later
            warm = lease.follower in staying
            placements[name] = Placement(lease.follower if warm else owners[name], "", False)
    return placements


def _spread(
    names: Iterable[str],
    nodes: list[str],
    current: Callable[[str], str],
    preferred: Callable[[str], str],
    excluded: Callable[[str], str],
) -> dict[str, str]:
    """Assigns names evenly to nodes. Each stays on its `current` node where it can."""
    loads = dict.fromkeys(nodes, 0)
    chosen = {name: "" if current(name) == excluded(name) else current(name) for name in names}
    for node in chosen.values():
        if node in loads:
            loads[node] += 1

    def least_loaded(name: str) -> str:
        allowed = (node for node in nodes if node != excluded(name))
        return min(allowed, key=lambda node: (loads[node], node != preferred(name)))

    for name, node in chosen.items():
        if node not in loads:
            chosen[name] = least_loaded(name)
            loads[chosen[name]] += 1
    # Moves to a warm copy go first. Only the most loaded nodes give, or some would move twice.
    for only_preferred in (True, False):
        moved = True
        while moved and max(loads.values()) - min(loads.values()) > 1:
            moved = False
            for name, node in chosen.items():
                if loads[node] < max(loads.values()):
                    continue
                best = least_loaded(name)
                if loads[node] - loads[best] > 1 and (
                    best == preferred(name) or not only_preferred
                ):
                    chosen[name], moved = best, True
                    loads[node] -= 1
                    loads[best] += 1
    return chosen
