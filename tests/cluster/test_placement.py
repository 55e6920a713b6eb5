"""The plan as a pure function, carried out a random step at a time."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from timerd.cluster.placement import Placement, plan
from timerd.cluster.registry import Lease, Member, View


def view(staying, leases, leaving=""):
    members = {node: Member(node, [], node in leaving, 0) for node in staying + leaving}
    return View(0, members, {f"n{i}": Lease(*pair, 1, 1, 0) for i, pair in enumerate(leases)})


def carry_out(state, chance):
    """Returns how many namespaces changed owner."""
    moves = 0
    for _ in range(10 * len(state.leases) + 1):
        steps = []
        for name, (owner, second, moving) in plan(state).items():
            lease = state.leases[name]
            if lease.owner != owner:
                steps.append((name, {"owner": owner}))
            elif second and lease.follower != second:
                steps.append((name, {"follower": second}))
            elif moving:
                steps.append((name, {"owner": second}))
        if not steps:
            return moves
        name, change = chance.choice(steps)
        state.leases[name] = replace(state.leases[name], **change)
        moves += "owner" in change
    raise AssertionError("the plan does not come to rest")


@settings(max_examples=60)
@given(
    st.sampled_from(["A", "AB", "ABC", "ABCDE"]),
    st.lists(st.tuples(st.sampled_from("ABCLX"), st.sampled_from(["", *"ABCLX"])), max_size=20),
    st.randoms(use_true_random=False),
)
def test_any_start_ends_up_evenly_spread_and_followed(staying, leases, chance):
    state = view(staying, leases, leaving="L")
    carry_out(state, chance)
    loads = Counter(lease.owner for lease in state.leases.values())
    assert set(loads) <= set(staying)
    assert max(loads[node] for node in staying) - min(loads[node] for node in staying) <= 1
    if len(staying) > 1:
        assert all(
            lease.follower in set(staying) - {lease.owner} for lease in state.leases.values()
        )


@settings(max_examples=10)
@given(st.randoms(use_true_random=False))
def test_a_node_that_joins_gets_its_share_and_nothing_else_moves(chance):
    assert carry_out(view("ABCD", ["AB", "BC", "CA"] * 8), chance) == 6


def test_a_dead_owners_namespace_goes_to_its_warm_follower_however_loaded():
    assert plan(view("AB", ["XA", "AB", "AB"]))["n0"] == Placement("A", "", False)


def test_a_leaving_owner_keeps_a_namespace_that_nobody_can_take():
    assert plan(view("", ["LX", "XL"], leaving="L")) == {"n0": Placement("L", "", False)}
