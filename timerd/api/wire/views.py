"""What readers are shown: no header value or secret, and only the origin of a URL."""

from timerd.api.wire.options import write_options, write_own, write_settings
from timerd.api.wire.times import set_us
from timerd.core.engine import Engine
from timerd.model.callback import QueueStats, is_origin
from timerd.model.dead_letter import DeadLetter
from timerd.model.history import HistoryEntry
from timerd.model.options import TimerOptions
from timerd.model.timer import State, Timer
from timerd_client.v1 import timers_pb2 as pb


def show_timer(
    timer: Timer, engine: Engine, now_us: int, with_payload: bool, explain: bool = False
) -> pb.Timer:
    view, state = pb.Timer(), timer.shown_state(now_us)
    view.id, view.state = timer.id, state.value  # type: ignore[assignment]
    set_us(view.deadline, timer.deadline_us)
    write_options(view, timer.options)
    _show_content(view, timer.options, timer.payload, with_payload)
    if state is State.BLOCKED:
        view.blocked_by = engine.blocked_by(timer.options)
    if run := timer.oldest_run:
        view.attempts, view.last_error = run.attempts + run.in_flight, run.last_error
        view.timer_id = run.timer_id
        if state is State.RETRYING:
            set_us(view.next_attempt, run.due_us)
    else:
        view.attempts = int(timer.in_flight)
    if timer.series:
        view.owner = timer.options.owner
        view.runs, view.last_error = timer.series.runs, timer.series.fault or view.last_error
    if explain:
        if queue := engine.queue_stats(timer.options.queue):
            view.obstacle = _obstacle(queue)
        if timer.series and timer.options.recurrence and not timer.series.fault:
            view.description = timer.options.recurrence.describe(timer.series.anchor_us)
    return view


def show_dead_letter(letter: DeadLetter, with_payload: bool) -> pb.DeadLetter:
    view, run = pb.DeadLetter(), letter.run
    view.event_id, view.timer_id = run.event_id, letter.public_id
    view.callback = letter.options.callback
    write_own(view, letter.options)
    view.attempts, view.last_error, view.missed = run.attempts, run.last_error, run.missed
    set_us(view.deadline, run.deadline_us)
    set_us(view.died, letter.died_us)
    _show_content(view, letter.options, letter.payload, with_payload)
    return view


def show_queue(queue: QueueStats) -> pb.Callback:
    """All but `due`, which takes counting."""
    view, callback = pb.Callback(), queue.callback
    view.name = "" if is_origin(callback.name) else callback.name
    view.registered, view.paused = callback.registered, callback.paused
    write_settings(view, callback)
    view.header_names.extend(name for name, _ in callback.headers)
    view.own_secret = callback.secret is not None
    if callback.webhook:
        view.method = callback.webhook.method
    view.webhook_origin, view.origin_down = queue.origin, queue.down
    view.subscribers, view.waiting, view.blocked = queue.subscribers, queue.waiting, queue.blocked
    view.in_flight, view.dead_letters = queue.in_flight, queue.dead_letters
    view.obstacle = _obstacle(queue)
    if queue.oldest_due_us is not None:
        set_us(view.oldest_due, queue.oldest_due_us)
    return view


def show_history_entry(entry: HistoryEntry) -> pb.HistoryEntry:
    view, report, event = pb.HistoryEntry(), entry.report, entry.event
    view.outcome = report.outcome.value  # type: ignore[assignment]
    view.timer_id, view.event_id, view.attempt = event.timer_id, event.event_id, event.attempt
    if is_origin(event.queue):
        view.webhook_origin = event.queue
    else:
        view.callback = event.queue
    view.http_status, view.error, view.reply = report.status, report.error, report.excerpt
    view.missed = event.missed
    write_own(view, event)
    set_us(view.time, report.at_us)
    set_us(view.deadline, event.deadline_us)
    if report.sent_us is not None:
        set_us(view.sent, report.sent_us)
    return view


def _obstacle(queue: QueueStats) -> pb.Obstacle:
    if queue.callback.paused:
        return pb.OBSTACLE_CALLBACK_PAUSED
    if queue.down:
        return pb.OBSTACLE_WEBHOOK_DOWN
    if queue.origin or queue.subscribers or is_origin(queue.callback.name):
        return pb.OBSTACLE_UNSPECIFIED
    return pb.OBSTACLE_NO_SUBSCRIBER


def _show_content(
    view: pb.Timer | pb.DeadLetter, options: TimerOptions, payload: bytes, with_payload: bool
) -> None:
    view.payload_size = len(payload)
    if with_payload:
        view.payload = payload
    if options.webhook:
        view.webhook_origin = options.webhook.origin
    if options.headers:
        view.header_names.extend(name for name, _ in options.headers)
