"""What readers are shown: no header value or secret, and only the origin of a URL."""

from timerd.api.wire.definitions import write_options, write_settings
from timerd.api.wire.times import set_us
from timerd.core.dispatch.queues import Queue, is_origin
from timerd.core.journal.records import DeadLetter
from timerd.model.history import Note
from timerd.model.series import Series
from timerd.model.timer import State, Timer, TimerOptions
from timerd_client.v1 import timers_pb2 as pb


def show_timer(view: pb.Timer, timer: Timer, now_us: int, *, with_payload: bool = True) -> None:
    state = timer.state(now_us)
    view.id, view.state = timer.id, state.value  # type: ignore[assignment]
    set_us(view.deadline, timer.deadline_us)
    write_options(view, timer.options)
    _show_content(view, timer.options, timer.payload, with_payload)
    if run := timer.run:
        view.attempts, view.last_error = run.attempts + run.in_flight, run.last_error
        if state is State.RETRYING:
            set_us(view.next_attempt, run.due_us)
    else:
        view.attempts = int(timer.in_flight)
    if isinstance(timer.progress, Series):
        view.runs = timer.progress.runs
        view.last_error = timer.progress.fault or view.last_error


def show_dead_letter(view: pb.DeadLetter, letter: DeadLetter, *, with_payload: bool) -> None:
    run = letter.run
    view.event_id, view.timer_id = run.event_id, letter.public_id
    view.callback = letter.options.callback
    view.attempts, view.last_error, view.missed = run.attempts, run.last_error, run.missed
    set_us(view.deadline, run.deadline_us)
    set_us(view.died, letter.died_us)
    _show_content(view, letter.options, letter.payload, with_payload)


def show_queue(view: pb.Callback, queue: Queue, now_us: int) -> None:
    """All but `due`, which takes counting."""
    callback = queue.callback
    view.name = "" if queue.is_origin else queue.name
    view.registered, view.paused = callback.registered, callback.paused
    write_settings(view, callback)
    view.header_names.extend(name for name, _ in callback.headers)
    view.own_secret = callback.secret is not None
    if callback.webhook:
        view.method = callback.webhook.method
    if queue.origin:
        view.webhook_origin = queue.origin.name
        view.origin_down = queue.origin.breaker.down or queue.breaker.down
    view.subscribers, view.waiting = len(queue.subscribers), len(queue.timers)
    view.in_flight, view.dead_letters = queue.in_flight, queue.dead_letters
    if (oldest_us := queue.oldest_due_us(now_us)) is not None:
        set_us(view.oldest_due, oldest_us)


def show_note(view: pb.HistoryEntry, note: Note) -> None:
    report = note.report
    view.outcome = report.outcome.value  # type: ignore[assignment]
    view.timer_id, view.event_id, view.attempt = note.timer_id, note.event_id, note.attempt
    if is_origin(note.queue):
        view.webhook_origin = note.queue
    else:
        view.callback = note.queue
    view.http_status, view.error, view.reply = report.status, report.error, report.excerpt
    view.missed = note.missed
    set_us(view.time, report.at_us)
    set_us(view.deadline, note.deadline_us)
    if report.sent_us is not None:
        set_us(view.sent, report.sent_us)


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
