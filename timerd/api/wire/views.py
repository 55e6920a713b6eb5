"""What readers are shown: no header value or secret, and only the origin of a URL."""

from timerd.api.wire.options import write_options, write_settings
from timerd.api.wire.times import set_us
from timerd.core.dispatch.queues import Lane, is_origin
from timerd.core.journal.records import DeadLetter
from timerd.model.history import Note
from timerd.model.series import Series
from timerd.model.timer import Spec, State, Timer
from timerd_client.v1 import timers_pb2 as pb


def show_timer(view: pb.Timer, timer: Timer, now_us: int, *, with_payload: bool = True) -> None:
    state = timer.state(now_us)
    view.id, view.state = timer.id, state.value  # type: ignore[assignment]
    set_us(view.deadline, timer.deadline_us)
    write_options(view, timer.spec)
    _show_content(view, timer.spec, timer.payload, with_payload)
    if run := timer.run:
        view.attempts, view.last_error = run.attempts + run.out, run.last_error
        if state is State.RETRYING:
            set_us(view.next_attempt, run.due_us)
    else:
        view.attempts = int(timer.out)
    if isinstance(timer.progress, Series):
        view.runs = timer.progress.runs
        view.last_error = timer.progress.fault or view.last_error


def show_dead_letter(view: pb.DeadLetter, letter: DeadLetter, *, with_payload: bool) -> None:
    run = letter.run
    view.event_id, view.timer_id = run.event_id, letter.shown_id
    view.callback = letter.spec.callback
    view.attempts, view.last_error, view.missed = run.attempts, run.last_error, run.missed
    set_us(view.deadline, run.deadline_us)
    set_us(view.died, letter.died_us)
    _show_content(view, letter.spec, letter.payload, with_payload)


def show_lane(view: pb.Callback, lane: Lane, now_us: int) -> None:
    """All but `due`, which takes counting."""
    callback = lane.callback
    view.name = "" if lane.is_origin else lane.name
    view.registered, view.paused = callback.registered, callback.paused
    write_settings(view, callback)
    view.header_names.extend(name for name, _ in callback.headers)
    view.own_secret = callback.secret is not None
    if callback.webhook:
        view.method = callback.webhook.method
    if lane.origin:
        view.webhook_origin = lane.origin.name
        view.origin_down = lane.origin.health.down or lane.health.down
    view.subscribers, view.waiting = len(lane.subscribers), len(lane.queue)
    view.in_flight, view.dead_letters = lane.out, lane.dead_letters
    if (oldest_us := lane.oldest_due_us(now_us)) is not None:
        set_us(view.oldest_due, oldest_us)


def show_note(view: pb.HistoryEntry, note: Note) -> None:
    report = note.report
    view.outcome = report.outcome.value  # type: ignore[assignment]
    view.timer_id, view.event_id, view.attempt = note.timer_id, note.event_id, note.attempt
    if is_origin(note.lane):
        view.webhook_origin = note.lane
    else:
        view.callback = note.lane
    view.http_status, view.error, view.reply = report.status, report.error, report.excerpt
    view.missed = note.missed
    set_us(view.time, report.at_us)
    set_us(view.deadline, note.deadline_us)
    if report.sent_us is not None:
        set_us(view.sent, report.sent_us)


def _show_content(
    view: pb.Timer | pb.DeadLetter, spec: Spec, payload: bytes, with_payload: bool
) -> None:
    view.payload_size = len(payload)
    if with_payload:
        view.payload = payload
    if spec.webhook:
        view.webhook_origin = spec.webhook.origin
    if spec.headers:
        view.header_names.extend(name for name, _ in spec.headers)
