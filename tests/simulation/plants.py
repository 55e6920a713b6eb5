"""Faults to plant in timerd's source as it is imported, to show that the checker can fail."""

import sys
from importlib.machinery import PathFinder, SourceFileLoader

# Each is a module, the text to replace, and what replaces it.
PLANTS = {
    "fire_early": (
        "core.dispatch.dispatcher",
        "waiting.pop_due(now.wall_us,",
        "waiting.pop_due(now.wall_us + 10**6,",
    ),
    "reply_before_the_sync": ("store.committer", "if journal.records.clean:", "if True:"),
    "send_before_the_sync": (
        "core.dispatch.dispatcher",
        "room, before, committed_seq)",
        "room, before)",
    ),
    "accept_a_stale_receipt": ("core.lifecycle", "if run and run.event_id == event_id", "if run"),
    "finish_a_newer_timer": ("core.lifecycle", "shard.get(timer_id) is timer", "timer_id in shard"),
    "forget_a_cancel": (
        "core.commands",
        "context.log.write(Ended(ended))",
        "context.log.identify()",
    ),
    "cancel_lies_after_a_restart": ("core.journal.watermark", "self.loaded_seq = log.seq", "pass"),
    "cancel_lies_after_a_step_back": ("core.journal.replay", "list(record.watermarks)", "[]"),
    "send_before_the_watermark": ("core.engine", "[] if held_back else", "[] if False else"),
    "send_a_folded_run": ("core.sending", "if series.wait_for_latest(", "if False and max("),
    "believe_a_wrong_clock": ("runtime.clock", "if not self.held:", "if True:"),
    "send_while_the_clock_is_held": ("runtime.namespace", " or self._alarm.clock.held", ""),
    "ignore_a_changed_start": ("model.series", "if start_us == self.start_us:", "if True:"),
    "owe_runs_from_before_the_series": (
        "model.series",
        "EARLIEST_US if rule.catch_up else",
        "EARLIEST_US if True else",
    ),
    "drop_what_a_series_owes": (
        "model.series",
        "old._with_backlog(old_rule, owed) if owed else old.backlogs",
        "old.backlogs",
    ),
    "replace_without_a_record": ("core.commands", "if owed := self._timers.owed(old):", "if 0:"),
    "keep_drops_an_event": ("core.commands", "self._timers.displace(old, running)", "pass"),
    "finish_a_kept_timer": ("core.outcomes", "if run.kept:", "if False:"),
    "overtake_another_lane": (
        "core.dispatch.dispatcher",
        "queues.rival() if in_company",
        "queues.rival() if False",
    ),
    "forget_answers_at_a_restart": ("core.journal.replay", "engine.answers.add(record)", "pass"),
    "leave_a_lane_parked": ("core.dispatch.queues", "                queue.parked = None\n", ""),
    "trim_before_the_snapshot_ends": (
        "store.compactor",
        "done = next(slices, True) is True",
        "done = next(slices, True) or True",
    ),
    "leak_what_was_acked": ("core.lifecycle", "self._context.charge(-size_bytes)", "pass"),
    "lose_a_missed_run": ("model.series", "run.missed += 1 + failed.missed", "pass"),
    "never_compact": ("store.compactor", "return self._journal.size >", "return 0 >"),
}


def plant(name):
    """Call before timerd is imported."""
    module, old, new = PLANTS[name]

    class Loader(SourceFileLoader):
        def get_code(self, fullname):
            source = self.get_source(fullname)
            if source.count(old) != 1:
                raise SystemExit(f"the plant {name} no longer fits {fullname}")
            return compile(source.replace(old, new), self.path, "exec")

    class Finder(PathFinder):
        @classmethod
        def find_spec(cls, fullname, path=None, target=None):
            if fullname != f"timerd.{module}":
                return None
            spec = super().find_spec(fullname, path, target)
            spec.loader = Loader(fullname, spec.origin)
            return spec

    sys.meta_path.insert(0, Finder)
