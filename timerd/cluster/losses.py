"""Remembers the nodes that went without a handover, which the cluster's tables forget at once."""

from typing import NamedTuple

from timerd.cluster.registry import View
from timerd.common.units import DAY


class Loss(NamedTuple):
    """A node that crashed, froze or was cut off."""

    node: str
    address: str
    at_us: int
    namespaces: list[str]  # that it owned
    nodes_before: int


class Losses:
    """Compares each view of the cluster with the one before."""

    def __init__(self) -> None:
        self._view = View()
        self._losses: list[Loss] = []

    def update(self, view: View, now_us: int) -> None:
        before, self._view = self._view, view
        nodes_before, staying = len(_staying(before)), _staying(view)
        if self._losses:
            nodes_before = max(nodes_before, self._losses[-1].nodes_before)
        for node, address in _staying(before).items():
            if node not in view.members:
                owned = [name for name, lease in before.leases.items() if lease.owner == node]
                self._losses.append(Loss(node, address, now_us, owned, nodes_before))
        self._losses = [
            loss
            for loss in self.recent(now_us)
            if len(staying) < loss.nodes_before and loss.address not in staying.values()
        ]

    def recent(self, now_us: int) -> list[Loss]:
        """Those that have not been made up for."""
        return [loss for loss in self._losses if now_us - loss.at_us < DAY]


def _staying(view: View) -> dict[str, str]:
    return {node: member.address for node, member in view.members.items() if not member.leaving}
