"""Faults to plant in timerd's source as it is imported, to show that the checker can fail."""

import sys
from importlib.machinery import PathFinder, SourceFileLoader

# Each is a module, the text to replace, and what replaces it.
PLANTS = {
    "fire_early": (
        "core.dispatch.dispatcher",
        "timers.pop_due(now.wall_us,",
        "timers.pop_due(now.wall_us + 10**6,",
    ),
    "reply_before_the_sync": ("store.committer", "if journal.engine.all_committed():", "if True:"),
    "send_before_the_sync": ("core.dispatch.dispatcher", "boundary), committed_seq)", "boundary))"),
    "accept_a_stale_receipt": ("core.runs", "if run and run.event_id == event_id", "if run"),
    "finish_a_newer_timer": (
        "core.outcomes",
        "[a.timer for a in attempts if not a.run and a.timer.state is in_flight]",
        "[timer for a in attempts if not a.run and (timer := self._store.get(a.timer.id))]",
    ),
    "forget_a_cancel": (
        "core.commands",
        "self._lifecycle.cancel(timers)",
        "self._lifecycle.remove(timers); self._context.journal.write_header()",
    ),
    "cancel_lies_after_a_restart": (
        "core.journal.watermark",
        "self.started_us = self._journal.seq,",
        "self.started_us = 0,",
    ),
    "cancel_lies_after_a_step_back": ("core.replay", "list(record.watermarks)", "[]"),
    "send_before_the_watermark": ("core.engine", "if may_send else []", "if True else []"),
    "send_a_folded_run": ("core.lifecycle", "and series.wait_for_latest(", "and False and max("),
    "believe_a_wrong_clock": ("runtime.clock", "if not self.held:", "if True:"),
    "send_while_the_clock_is_held": ("runtime.namespace", " or self._alarm.clock.held", ""),
    "ignore_a_changed_start": ("model.series", "if start_us == self.start_us or", "if True or"),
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
    "replace_without_a_record": (
        "core.commands",
        "elif not (old.series and timer.series):",
        "elif 0:",
    ),
    "keep_drops_an_event": (
        "core.commands",
        "self._lifecycle.detach(old, self._runs.copy_of(old))",
        "pass",
    ),
    "finish_a_kept_timer": ("core.outcomes", "if run.kept:", "if False:"),
    "overtake_another_queue": ("core.dispatch.dispatcher", "head() if shared", "head() if False"),
    "forget_replies_at_a_restart": ("core.replay", "self._replies.restore(record)", "pass"),
    "forget_lasting_ids_at_a_restart": ("core.replay", "self._lasting.restore(record)", "pass"),
    "forget_a_lasting_id_too_soon": (
        "core.checkpoints",
        "self._lasting.forget(self._seq)",
        "self._lasting.forget(self._context.journal.seq)",
    ),
    "never_look_up_a_lasting_id": (
        "core.lasting_replies",
        "if valid and self",
        "if False and self",
    ),
    "leave_a_queue_parked": (
        "core.queues.registry",
        "                    queue.parked = None\n",
        "",
    ),
    "leak_what_was_acked": ("core.timer_store", "charge(sign * ", "charge(max(sign, 0) * "),
    "lose_a_missed_run": ("model.series", "run.missed += 1 + failed.missed", "pass"),
    "fire_past_the_boundary": ("core.dispatch.dispatcher", "min(before, queue.boundary)", "before"),
    "overtake_a_queue_that_loads": ("core.queues.receivers", " or self.stalled:", ":"),
    "leave_the_boundary_behind": (
        "core.queues.queue",
        "self.boundary = min(self.boundary, first)",
        "self.boundary = first",
    ),
    "load_what_was_cancelled": (
        "core.residency",
        " and key not in changed[hash(key) & changed_mask]",
        "",
    ),
    "forget_a_change_too_soon": ("core.residency", "if value >= current", "if value > current"),
    "miss_a_change_in_a_checkpoint": ("core.residency", " or self._checkpointing:", ":"),
    "evict_a_new_timer": ("core.window", "t.seq <= through_seq and ", ""),
    "evict_a_changed_series": ("core.window", " or changed", ""),
    "evict_under_another_key": ("core.window", " or timer.id in self._store.pinned", ""),
    "evict_during_a_read": (
        "runtime.namespace",
        "(lock := self._locks[step]) not in held",
        "False",
    ),
    "skip_the_look_up": ("api.service", "call.engine.on_disk and not is_long", "False"),
    "fold_an_older_record": ("store.tables.fold", "in reversed(decoded)", "in decoded"),
    "lose_history": ("core.replay", "self._context.history.put(record)", "pass"),
    "export_misses_a_moved_timer": ("core.scans", "self.moved[old.id] = None", "pass"),
    "trim_before_the_checkpoint": (
        "runtime.checkpointer",
        "await self.write(list(step.values()))",
        "[await self.trim(it[-1]) for it in step.values()]; await self.write(list(step.values()))",
    ),
    "ignore_keys": ("core.queues.keys", "if timer.id not in state.holders and (", "if False and ("),
    "forget_keys_at_a_restart": ("runtime.loader", "engine.count_keys(counts)", "pass"),
    "never_load_the_blocked": (
        "core.queues.keys",
        "elif blocked.boundary < LAST_SORT_KEY:",
        "elif False:",
    ),
    "never_trim": ("runtime.checkpointer", "await self.trim(last)", "pass"),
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
