"""The commands about the daemon as a whole, and the one that sets up shell completion."""

from bisect import bisect_left
from datetime import timedelta
from itertools import accumulate

import click
from click.shell_completion import get_completion_class

from timerd.cli import output, views
from timerd.cli.command import Command, client_command, client_group
from timerd.cli.connection import Connection
from timerd.cli.parsing.click_types import DURATION, NAME
from timerd.cli.proto_json import to_datetime, to_record
from timerd_client.v1 import timers_pb2 as pb


@client_command("stats", "timerd stats\ntimerd stats --json")
def stats(daemon: Connection) -> None:
    """Count the namespace's timers, and its outcomes since the daemon started."""
    reply = daemon.call("Stats", pb.StatsRequest())
    if daemon.as_json:
        output.print_json([to_record(reply)])
        return
    counts = ("timers", "series", "in_flight", "paused", "dead_letters", "subscribers")
    outcomes = [f"{count:,} {name}" for name, count in sorted(reply.outcomes.items()) if count]
    paused = ", started with --paused: nothing fires" if reply.daemon_paused else ""
    held = ", held after a jump of over a day: nothing fires" if reply.clock_held else ""
    output.print_fields(
        {
            "daemon": f"timerd {reply.version}{paused}",
            "clock": output.format_time(to_datetime(reply.now)) + held,
            "memory": f"{output.format_size(reply.memory_used_bytes)} of "
            f"{output.format_size(reply.memory_limit_bytes)}",
            "disk": _disk(reply),
            "namespace": daemon.namespace or "default",
            **{it: f"{getattr(reply, it):,}" for it in counts},
            "since_start": f"{reply.scheduled:,} scheduled, {reply.sent:,} sent",
            "outcomes": ", ".join(outcomes).replace("_", " "),
            "lateness": _lateness(reply),
        }
    )


def _disk(reply: pb.StatsResponse) -> str:
    used = f"{output.format_size(reply.store_bytes)} used" if reply.store_bytes else ""
    if not reply.HasField("disk_room_bytes"):
        return used
    if not reply.disk_room_bytes:
        return f"{used}, nearly full: new timers are refused"
    return f"{used}, room for {output.format_size(reply.disk_room_bytes)} more"


def _lateness(reply: pb.StatsResponse) -> str:
    totals = list(accumulate(reply.lateness_counts))
    if not any(totals):
        return ""
    bounds = [output.format_duration(timedelta(seconds=it)) for it in reply.lateness_bounds_seconds]
    ranges = [f"within {bound}" for bound in bounds] + [f"over {bounds[-1]}"]
    return ", ".join(
        f"p{it} {ranges[bisect_left(totals, totals[-1] * it / 100)]}" for it in (50, 99)
    )


@client_command("list", "timerd namespaces")
def list_namespaces(daemon: Connection) -> None:
    """List the namespaces that the token may use."""
    names = daemon.client().namespaces()
    if daemon.as_json:
        output.print_json({"namespace": name} for name in names)
    else:
        output.print_lines(names)


@client_command("delete", "timerd namespaces delete tenant-7")
@click.argument("name", type=NAME)
def delete_namespace(daemon: Connection, name: str) -> None:
    """Erase all that a namespace holds, for good. It needs the admin role."""
    reply = daemon.call("DeleteNamespace", pb.DeleteNamespaceRequest(name=name), name)
    summary = f"Deleted the namespace {name}, with {views.format_erased(reply)}"
    daemon.show({"namespace": name} | to_record(reply), summary)


namespaces = client_group(
    "namespaces", "List and delete namespaces.", list_namespaces, delete_namespace
)


@client_command("cluster", "timerd cluster")
def cluster(daemon: Connection) -> None:
    """Show the nodes of a cluster, and who owns each namespace."""
    reply = daemon.call("GetCluster", pb.GetClusterRequest())
    if daemon.as_json or not reply.nodes:
        daemon.show(to_record(reply), "This daemon runs alone, in no cluster.")
        return
    output.print_table(
        {
            "NODE": lambda node: node.id,
            "ADDRESS": lambda node: node.address,
            "STARTED": lambda node: output.format_time(to_datetime(node.started)),
            "STATUS": lambda node: (
                ("leaving" if node.leaving else "serving")
                + (", answered this call" if node.id == reply.node_id else "")
            ),
        },
        reply.nodes,
    )
    output.print_text("")
    output.print_table(
        {
            "NAMESPACE": lambda placement: placement.namespace,
            "OWNER": lambda placement: placement.owner,
            "EPOCH": lambda placement: placement.epoch,
        },
        reply.placements,
    )


@client_command("advance-clock", "timerd advance-clock '3 days'\ntimerd advance-clock 0")
@click.argument("by", metavar="DURATION", type=DURATION)
def advance_clock(daemon: Connection, by: timedelta) -> None:
    """Move the clock of a daemon that was started with --manual-clock. 0 only reads it."""
    now = daemon.client().advance_clock(by)
    daemon.show({"now": now}, f"The clock is at {output.format_time(now)}")


@click.command(
    "completion",
    cls=Command,
    epilog="""
    timerd completion bash > ~/.local/share/bash-completion/completions/timerd
    timerd completion zsh > "${fpath[1]}/_timerd"
    timerd completion fish > ~/.config/fish/completions/timerd.fish
    """,
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, options, timer ids and callback names."""
    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(ctx.find_root().command, {}, "timerd", "_TIMERD_COMPLETE").source())
