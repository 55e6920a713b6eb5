from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class IfExists(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    IF_EXISTS_UNSPECIFIED: _ClassVar[IfExists]
    IF_EXISTS_FAIL: _ClassVar[IfExists]
    IF_EXISTS_REPLACE: _ClassVar[IfExists]
    IF_EXISTS_KEEP: _ClassVar[IfExists]

class ScheduleOutcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SCHEDULE_OUTCOME_UNSPECIFIED: _ClassVar[ScheduleOutcome]
    SCHEDULE_OUTCOME_CREATED: _ClassVar[ScheduleOutcome]
    SCHEDULE_OUTCOME_REPLACED: _ClassVar[ScheduleOutcome]
    SCHEDULE_OUTCOME_KEPT: _ClassVar[ScheduleOutcome]

class CancelOutcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CANCEL_OUTCOME_UNSPECIFIED: _ClassVar[CancelOutcome]
    CANCEL_OUTCOME_CANCELLED: _ClassVar[CancelOutcome]
    CANCEL_OUTCOME_TOO_LATE: _ClassVar[CancelOutcome]
    CANCEL_OUTCOME_NOT_FOUND: _ClassVar[CancelOutcome]

class TimerState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TIMER_STATE_UNSPECIFIED: _ClassVar[TimerState]
    TIMER_STATE_WAITING: _ClassVar[TimerState]
    TIMER_STATE_DUE: _ClassVar[TimerState]
    TIMER_STATE_IN_FLIGHT: _ClassVar[TimerState]
    TIMER_STATE_RETRYING: _ClassVar[TimerState]
    TIMER_STATE_PAUSED: _ClassVar[TimerState]
    TIMER_STATE_BLOCKED: _ClassVar[TimerState]

class Obstacle(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OBSTACLE_UNSPECIFIED: _ClassVar[Obstacle]
    OBSTACLE_CALLBACK_PAUSED: _ClassVar[Obstacle]
    OBSTACLE_WEBHOOK_DOWN: _ClassVar[Obstacle]
    OBSTACLE_NO_SUBSCRIBER: _ClassVar[Obstacle]

class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OUTCOME_UNSPECIFIED: _ClassVar[Outcome]
    OUTCOME_DELIVERED: _ClassVar[Outcome]
    OUTCOME_FAILED: _ClassVar[Outcome]
    OUTCOME_TIMED_OUT: _ClassVar[Outcome]
    OUTCOME_DISCONNECTED: _ClassVar[Outcome]
    OUTCOME_HANDED_BACK: _ClassVar[Outcome]
    OUTCOME_DEAD: _ClassVar[Outcome]
    OUTCOME_DROPPED: _ClassVar[Outcome]
    OUTCOME_FOLDED: _ClassVar[Outcome]
    OUTCOME_CANCELLED: _ClassVar[Outcome]
    OUTCOME_REPLACED: _ClassVar[Outcome]
IF_EXISTS_UNSPECIFIED: IfExists
IF_EXISTS_FAIL: IfExists
IF_EXISTS_REPLACE: IfExists
IF_EXISTS_KEEP: IfExists
SCHEDULE_OUTCOME_UNSPECIFIED: ScheduleOutcome
SCHEDULE_OUTCOME_CREATED: ScheduleOutcome
SCHEDULE_OUTCOME_REPLACED: ScheduleOutcome
SCHEDULE_OUTCOME_KEPT: ScheduleOutcome
CANCEL_OUTCOME_UNSPECIFIED: CancelOutcome
CANCEL_OUTCOME_CANCELLED: CancelOutcome
CANCEL_OUTCOME_TOO_LATE: CancelOutcome
CANCEL_OUTCOME_NOT_FOUND: CancelOutcome
TIMER_STATE_UNSPECIFIED: TimerState
TIMER_STATE_WAITING: TimerState
TIMER_STATE_DUE: TimerState
TIMER_STATE_IN_FLIGHT: TimerState
TIMER_STATE_RETRYING: TimerState
TIMER_STATE_PAUSED: TimerState
TIMER_STATE_BLOCKED: TimerState
OBSTACLE_UNSPECIFIED: Obstacle
OBSTACLE_CALLBACK_PAUSED: Obstacle
OBSTACLE_WEBHOOK_DOWN: Obstacle
OBSTACLE_NO_SUBSCRIBER: Obstacle
OUTCOME_UNSPECIFIED: Outcome
OUTCOME_DELIVERED: Outcome
OUTCOME_FAILED: Outcome
OUTCOME_TIMED_OUT: Outcome
OUTCOME_DISCONNECTED: Outcome
OUTCOME_HANDED_BACK: Outcome
OUTCOME_DEAD: Outcome
OUTCOME_DROPPED: Outcome
OUTCOME_FOLDED: Outcome
OUTCOME_CANCELLED: Outcome
OUTCOME_REPLACED: Outcome

class ScheduleRequest(_message.Message):
    __slots__ = ("id", "callback", "webhook", "delay", "deadline", "payload", "headers", "if_exists", "request_id", "dedupe_for", "max_wait", "retry", "max_lateness", "key", "labels", "every", "gap", "cron", "rrule", "offset", "timezone", "jitter", "until", "max_runs", "max_concurrent", "catch_up")
    class HeadersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    WEBHOOK_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    IF_EXISTS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    DEDUPE_FOR_FIELD_NUMBER: _ClassVar[int]
    MAX_WAIT_FIELD_NUMBER: _ClassVar[int]
    RETRY_FIELD_NUMBER: _ClassVar[int]
    MAX_LATENESS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    EVERY_FIELD_NUMBER: _ClassVar[int]
    GAP_FIELD_NUMBER: _ClassVar[int]
    CRON_FIELD_NUMBER: _ClassVar[int]
    RRULE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    TIMEZONE_FIELD_NUMBER: _ClassVar[int]
    JITTER_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    MAX_RUNS_FIELD_NUMBER: _ClassVar[int]
    MAX_CONCURRENT_FIELD_NUMBER: _ClassVar[int]
    CATCH_UP_FIELD_NUMBER: _ClassVar[int]
    id: str
    callback: str
    webhook: Webhook
    delay: _duration_pb2.Duration
    deadline: _timestamp_pb2.Timestamp
    payload: bytes
    headers: _containers.ScalarMap[str, str]
    if_exists: IfExists
    request_id: str
    dedupe_for: _duration_pb2.Duration
    max_wait: _duration_pb2.Duration
    retry: RetryPolicy
    max_lateness: _duration_pb2.Duration
    key: str
    labels: _containers.ScalarMap[str, str]
    every: _duration_pb2.Duration
    gap: _duration_pb2.Duration
    cron: str
    rrule: str
    offset: _duration_pb2.Duration
    timezone: str
    jitter: _duration_pb2.Duration
    until: _timestamp_pb2.Timestamp
    max_runs: int
    max_concurrent: int
    catch_up: bool
    def __init__(self, id: _Optional[str] = ..., callback: _Optional[str] = ..., webhook: _Optional[_Union[Webhook, _Mapping]] = ..., delay: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., payload: _Optional[bytes] = ..., headers: _Optional[_Mapping[str, str]] = ..., if_exists: _Optional[_Union[IfExists, str]] = ..., request_id: _Optional[str] = ..., dedupe_for: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., max_wait: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., retry: _Optional[_Union[RetryPolicy, _Mapping]] = ..., max_lateness: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., key: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., every: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., gap: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., cron: _Optional[str] = ..., rrule: _Optional[str] = ..., offset: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., timezone: _Optional[str] = ..., jitter: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., until: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., max_runs: _Optional[int] = ..., max_concurrent: _Optional[int] = ..., catch_up: bool = ...) -> None: ...

class Webhook(_message.Message):
    __slots__ = ("url", "method")
    URL_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    url: str
    method: str
    def __init__(self, url: _Optional[str] = ..., method: _Optional[str] = ...) -> None: ...

class RetryPolicy(_message.Message):
    __slots__ = ("max_attempts", "min_backoff", "max_backoff")
    MAX_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    MIN_BACKOFF_FIELD_NUMBER: _ClassVar[int]
    MAX_BACKOFF_FIELD_NUMBER: _ClassVar[int]
    max_attempts: int
    min_backoff: _duration_pb2.Duration
    max_backoff: _duration_pb2.Duration
    def __init__(self, max_attempts: _Optional[int] = ..., min_backoff: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., max_backoff: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class ScheduleResponse(_message.Message):
    __slots__ = ("id", "deadline", "outcome")
    ID_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    id: str
    deadline: _timestamp_pb2.Timestamp
    outcome: ScheduleOutcome
    def __init__(self, id: _Optional[str] = ..., deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., outcome: _Optional[_Union[ScheduleOutcome, str]] = ...) -> None: ...

class CancelRequest(_message.Message):
    __slots__ = ("id", "request_id", "dedupe_for")
    ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    DEDUPE_FOR_FIELD_NUMBER: _ClassVar[int]
    id: str
    request_id: str
    dedupe_for: _duration_pb2.Duration
    def __init__(self, id: _Optional[str] = ..., request_id: _Optional[str] = ..., dedupe_for: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class CancelResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: CancelOutcome
    def __init__(self, outcome: _Optional[_Union[CancelOutcome, str]] = ...) -> None: ...

class RescheduleRequest(_message.Message):
    __slots__ = ("id", "delay", "deadline", "request_id", "dedupe_for")
    ID_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    DEDUPE_FOR_FIELD_NUMBER: _ClassVar[int]
    id: str
    delay: _duration_pb2.Duration
    deadline: _timestamp_pb2.Timestamp
    request_id: str
    dedupe_for: _duration_pb2.Duration
    def __init__(self, id: _Optional[str] = ..., delay: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., request_id: _Optional[str] = ..., dedupe_for: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class RescheduleResponse(_message.Message):
    __slots__ = ("deadline",)
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    deadline: _timestamp_pb2.Timestamp
    def __init__(self, deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class SubscribeRequest(_message.Message):
    __slots__ = ("callbacks", "max_in_flight", "ack_timeout", "auto_ack", "columns", "reads_ahead", "namespaces", "auto_extend", "max_hold")
    CALLBACKS_FIELD_NUMBER: _ClassVar[int]
    MAX_IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    ACK_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    AUTO_ACK_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    READS_AHEAD_FIELD_NUMBER: _ClassVar[int]
    NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    AUTO_EXTEND_FIELD_NUMBER: _ClassVar[int]
    MAX_HOLD_FIELD_NUMBER: _ClassVar[int]
    callbacks: _containers.RepeatedScalarFieldContainer[str]
    max_in_flight: int
    ack_timeout: _duration_pb2.Duration
    auto_ack: bool
    columns: bool
    reads_ahead: bool
    namespaces: _containers.RepeatedScalarFieldContainer[str]
    auto_extend: bool
    max_hold: _duration_pb2.Duration
    def __init__(self, callbacks: _Optional[_Iterable[str]] = ..., max_in_flight: _Optional[int] = ..., ack_timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., auto_ack: bool = ..., columns: bool = ..., reads_ahead: bool = ..., namespaces: _Optional[_Iterable[str]] = ..., auto_extend: bool = ..., max_hold: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class SubscribeResponse(_message.Message):
    __slots__ = ("events", "columns", "subscription_id", "max_in_flight", "ack_timeout", "heartbeat", "loan")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIPTION_ID_FIELD_NUMBER: _ClassVar[int]
    MAX_IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    ACK_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    LOAN_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    columns: EventColumns
    subscription_id: str
    max_in_flight: int
    ack_timeout: _duration_pb2.Duration
    heartbeat: _duration_pb2.Duration
    loan: Loan
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., columns: _Optional[_Union[EventColumns, _Mapping]] = ..., subscription_id: _Optional[str] = ..., max_in_flight: _Optional[int] = ..., ack_timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., heartbeat: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., loan: _Optional[_Union[Loan, _Mapping]] = ...) -> None: ...

class Loan(_message.Message):
    __slots__ = ("returned", "waiting")
    RETURNED_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    returned: int
    waiting: int
    def __init__(self, returned: _Optional[int] = ..., waiting: _Optional[int] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("id", "timer_id", "callback", "payload", "headers", "deadline", "attempt", "missed", "receipt", "key", "labels", "namespace", "timezone")
    class HeadersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    TIMER_ID_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    TIMEZONE_FIELD_NUMBER: _ClassVar[int]
    id: str
    timer_id: str
    callback: str
    payload: bytes
    headers: _containers.ScalarMap[str, str]
    deadline: _timestamp_pb2.Timestamp
    attempt: int
    missed: int
    receipt: str
    key: str
    labels: _containers.ScalarMap[str, str]
    namespace: str
    timezone: str
    def __init__(self, id: _Optional[str] = ..., timer_id: _Optional[str] = ..., callback: _Optional[str] = ..., payload: _Optional[bytes] = ..., headers: _Optional[_Mapping[str, str]] = ..., deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., attempt: _Optional[int] = ..., missed: _Optional[int] = ..., receipt: _Optional[str] = ..., key: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., namespace: _Optional[str] = ..., timezone: _Optional[str] = ...) -> None: ...

class EventColumns(_message.Message):
    __slots__ = ("ids", "timer_ids", "payloads", "deadlines_us", "receipts", "shared", "shared_indexes", "keys")
    IDS_FIELD_NUMBER: _ClassVar[int]
    TIMER_IDS_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    DEADLINES_US_FIELD_NUMBER: _ClassVar[int]
    RECEIPTS_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    SHARED_INDEXES_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    timer_ids: _containers.RepeatedScalarFieldContainer[str]
    payloads: _containers.RepeatedScalarFieldContainer[bytes]
    deadlines_us: _containers.RepeatedScalarFieldContainer[int]
    receipts: _containers.RepeatedScalarFieldContainer[str]
    shared: _containers.RepeatedCompositeFieldContainer[Event]
    shared_indexes: _containers.RepeatedScalarFieldContainer[int]
    keys: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ids: _Optional[_Iterable[str]] = ..., timer_ids: _Optional[_Iterable[str]] = ..., payloads: _Optional[_Iterable[bytes]] = ..., deadlines_us: _Optional[_Iterable[int]] = ..., receipts: _Optional[_Iterable[str]] = ..., shared: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., shared_indexes: _Optional[_Iterable[int]] = ..., keys: _Optional[_Iterable[str]] = ...) -> None: ...

class AckRequest(_message.Message):
    __slots__ = ("receipts", "fail", "hand_back", "extend", "again", "request_id", "window")
    RECEIPTS_FIELD_NUMBER: _ClassVar[int]
    FAIL_FIELD_NUMBER: _ClassVar[int]
    HAND_BACK_FIELD_NUMBER: _ClassVar[int]
    EXTEND_FIELD_NUMBER: _ClassVar[int]
    AGAIN_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    receipts: _containers.RepeatedScalarFieldContainer[str]
    fail: Failure
    hand_back: bool
    extend: _duration_pb2.Duration
    again: Again
    request_id: str
    window: Window
    def __init__(self, receipts: _Optional[_Iterable[str]] = ..., fail: _Optional[_Union[Failure, _Mapping]] = ..., hand_back: bool = ..., extend: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., again: _Optional[_Union[Again, _Mapping]] = ..., request_id: _Optional[str] = ..., window: _Optional[_Union[Window, _Mapping]] = ...) -> None: ...

class Window(_message.Message):
    __slots__ = ("subscription_id", "max_in_flight", "lent")
    SUBSCRIPTION_ID_FIELD_NUMBER: _ClassVar[int]
    MAX_IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    LENT_FIELD_NUMBER: _ClassVar[int]
    subscription_id: str
    max_in_flight: int
    lent: int
    def __init__(self, subscription_id: _Optional[str] = ..., max_in_flight: _Optional[int] = ..., lent: _Optional[int] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("reason", "retry_after", "permanent")
    REASON_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_FIELD_NUMBER: _ClassVar[int]
    PERMANENT_FIELD_NUMBER: _ClassVar[int]
    reason: str
    retry_after: _duration_pb2.Duration
    permanent: bool
    def __init__(self, reason: _Optional[str] = ..., retry_after: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., permanent: bool = ...) -> None: ...

class Again(_message.Message):
    __slots__ = ("delay", "deadline", "payload")
    DELAY_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    delay: _duration_pb2.Duration
    deadline: _timestamp_pb2.Timestamp
    payload: bytes
    def __init__(self, delay: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., payload: _Optional[bytes] = ...) -> None: ...

class AckResponse(_message.Message):
    __slots__ = ("stale_receipts",)
    STALE_RECEIPTS_FIELD_NUMBER: _ClassVar[int]
    stale_receipts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, stale_receipts: _Optional[_Iterable[str]] = ...) -> None: ...

class DrainRequest(_message.Message):
    __slots__ = ("subscription_id", "request_id")
    SUBSCRIPTION_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    subscription_id: str
    request_id: str
    def __init__(self, subscription_id: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class DrainResponse(_message.Message):
    __slots__ = ("in_flight",)
    IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    in_flight: int
    def __init__(self, in_flight: _Optional[int] = ...) -> None: ...

class BatchRequest(_message.Message):
    __slots__ = ("operations", "request_id")
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    operations: _containers.RepeatedCompositeFieldContainer[Operation]
    request_id: str
    def __init__(self, operations: _Optional[_Iterable[_Union[Operation, _Mapping]]] = ..., request_id: _Optional[str] = ...) -> None: ...

class BatchResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ...) -> None: ...

class PipelineRequest(_message.Message):
    __slots__ = ("operations", "request_id", "namespace")
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    operations: _containers.RepeatedCompositeFieldContainer[Operation]
    request_id: str
    namespace: str
    def __init__(self, operations: _Optional[_Iterable[_Union[Operation, _Mapping]]] = ..., request_id: _Optional[str] = ..., namespace: _Optional[str] = ...) -> None: ...

class PipelineResponse(_message.Message):
    __slots__ = ("results", "error")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    error: Error
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class Operation(_message.Message):
    __slots__ = ("schedule", "cancel", "reschedule", "ack", "schedule_columns", "cancel_columns", "reschedule_columns")
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    RESCHEDULE_FIELD_NUMBER: _ClassVar[int]
    ACK_FIELD_NUMBER: _ClassVar[int]
    SCHEDULE_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    CANCEL_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    RESCHEDULE_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    schedule: ScheduleRequest
    cancel: CancelRequest
    reschedule: RescheduleRequest
    ack: AckRequest
    schedule_columns: Columns
    cancel_columns: Columns
    reschedule_columns: Columns
    def __init__(self, schedule: _Optional[_Union[ScheduleRequest, _Mapping]] = ..., cancel: _Optional[_Union[CancelRequest, _Mapping]] = ..., reschedule: _Optional[_Union[RescheduleRequest, _Mapping]] = ..., ack: _Optional[_Union[AckRequest, _Mapping]] = ..., schedule_columns: _Optional[_Union[Columns, _Mapping]] = ..., cancel_columns: _Optional[_Union[Columns, _Mapping]] = ..., reschedule_columns: _Optional[_Union[Columns, _Mapping]] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("schedule", "cancel", "reschedule", "ack", "columns", "error")
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    RESCHEDULE_FIELD_NUMBER: _ClassVar[int]
    ACK_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    schedule: ScheduleResponse
    cancel: CancelResponse
    reschedule: RescheduleResponse
    ack: AckResponse
    columns: ColumnsResult
    error: Error
    def __init__(self, schedule: _Optional[_Union[ScheduleResponse, _Mapping]] = ..., cancel: _Optional[_Union[CancelResponse, _Mapping]] = ..., reschedule: _Optional[_Union[RescheduleResponse, _Mapping]] = ..., ack: _Optional[_Union[AckResponse, _Mapping]] = ..., columns: _Optional[_Union[ColumnsResult, _Mapping]] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class Columns(_message.Message):
    __slots__ = ("ids", "delays_us", "deadlines_us", "payloads", "shared", "shared_indexes", "keys", "labels", "headers")
    IDS_FIELD_NUMBER: _ClassVar[int]
    DELAYS_US_FIELD_NUMBER: _ClassVar[int]
    DEADLINES_US_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    SHARED_INDEXES_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    delays_us: _containers.RepeatedScalarFieldContainer[int]
    deadlines_us: _containers.RepeatedScalarFieldContainer[int]
    payloads: _containers.RepeatedScalarFieldContainer[bytes]
    shared: _containers.RepeatedCompositeFieldContainer[ScheduleRequest]
    shared_indexes: _containers.RepeatedScalarFieldContainer[int]
    keys: _containers.RepeatedScalarFieldContainer[str]
    labels: _containers.RepeatedCompositeFieldContainer[NamedColumn]
    headers: _containers.RepeatedCompositeFieldContainer[NamedColumn]
    def __init__(self, ids: _Optional[_Iterable[str]] = ..., delays_us: _Optional[_Iterable[int]] = ..., deadlines_us: _Optional[_Iterable[int]] = ..., payloads: _Optional[_Iterable[bytes]] = ..., shared: _Optional[_Iterable[_Union[ScheduleRequest, _Mapping]]] = ..., shared_indexes: _Optional[_Iterable[int]] = ..., keys: _Optional[_Iterable[str]] = ..., labels: _Optional[_Iterable[_Union[NamedColumn, _Mapping]]] = ..., headers: _Optional[_Iterable[_Union[NamedColumn, _Mapping]]] = ...) -> None: ...

class NamedColumn(_message.Message):
    __slots__ = ("name", "values")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    name: str
    values: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[str]] = ...) -> None: ...

class ColumnsResult(_message.Message):
    __slots__ = ("outcomes", "errors", "now_us", "deadlines_us", "id_prefix")
    class ErrorsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Error
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...
    class DeadlinesUsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    NOW_US_FIELD_NUMBER: _ClassVar[int]
    DEADLINES_US_FIELD_NUMBER: _ClassVar[int]
    ID_PREFIX_FIELD_NUMBER: _ClassVar[int]
    outcomes: bytes
    errors: _containers.MessageMap[int, Error]
    now_us: int
    deadlines_us: _containers.ScalarMap[int, int]
    id_prefix: str
    def __init__(self, outcomes: _Optional[bytes] = ..., errors: _Optional[_Mapping[int, Error]] = ..., now_us: _Optional[int] = ..., deadlines_us: _Optional[_Mapping[int, int]] = ..., id_prefix: _Optional[str] = ...) -> None: ...

class Timer(_message.Message):
    __slots__ = ("id", "callback", "webhook_origin", "deadline", "state", "payload", "payload_size", "header_names", "attempts", "last_error", "next_attempt", "retry", "max_lateness", "max_wait", "every", "gap", "cron", "timezone", "jitter", "until", "max_runs", "max_concurrent", "catch_up", "runs", "key", "labels", "blocked_by", "rrule", "offset", "owner", "timer_id", "description", "obstacle")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    WEBHOOK_ORIGIN_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_SIZE_FIELD_NUMBER: _ClassVar[int]
    HEADER_NAMES_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_FIELD_NUMBER: _ClassVar[int]
    NEXT_ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    RETRY_FIELD_NUMBER: _ClassVar[int]
    MAX_LATENESS_FIELD_NUMBER: _ClassVar[int]
    MAX_WAIT_FIELD_NUMBER: _ClassVar[int]
    EVERY_FIELD_NUMBER: _ClassVar[int]
    GAP_FIELD_NUMBER: _ClassVar[int]
    CRON_FIELD_NUMBER: _ClassVar[int]
    TIMEZONE_FIELD_NUMBER: _ClassVar[int]
    JITTER_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    MAX_RUNS_FIELD_NUMBER: _ClassVar[int]
    MAX_CONCURRENT_FIELD_NUMBER: _ClassVar[int]
    CATCH_UP_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_BY_FIELD_NUMBER: _ClassVar[int]
    RRULE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    TIMER_ID_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    OBSTACLE_FIELD_NUMBER: _ClassVar[int]
    id: str
    callback: str
    webhook_origin: str
    deadline: _timestamp_pb2.Timestamp
    state: TimerState
    payload: bytes
    payload_size: int
    header_names: _containers.RepeatedScalarFieldContainer[str]
    attempts: int
    last_error: str
    next_attempt: _timestamp_pb2.Timestamp
    retry: RetryPolicy
    max_lateness: _duration_pb2.Duration
    max_wait: _duration_pb2.Duration
    every: _duration_pb2.Duration
    gap: _duration_pb2.Duration
    cron: str
    timezone: str
    jitter: _duration_pb2.Duration
    until: _timestamp_pb2.Timestamp
    max_runs: int
    max_concurrent: int
    catch_up: bool
    runs: int
    key: str
    labels: _containers.ScalarMap[str, str]
    blocked_by: str
    rrule: str
    offset: _duration_pb2.Duration
    owner: str
    timer_id: str
    description: str
    obstacle: Obstacle
    def __init__(self, id: _Optional[str] = ..., callback: _Optional[str] = ..., webhook_origin: _Optional[str] = ..., deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., state: _Optional[_Union[TimerState, str]] = ..., payload: _Optional[bytes] = ..., payload_size: _Optional[int] = ..., header_names: _Optional[_Iterable[str]] = ..., attempts: _Optional[int] = ..., last_error: _Optional[str] = ..., next_attempt: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., retry: _Optional[_Union[RetryPolicy, _Mapping]] = ..., max_lateness: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., max_wait: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., every: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., gap: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., cron: _Optional[str] = ..., timezone: _Optional[str] = ..., jitter: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., until: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., max_runs: _Optional[int] = ..., max_concurrent: _Optional[int] = ..., catch_up: bool = ..., runs: _Optional[int] = ..., key: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., blocked_by: _Optional[str] = ..., rrule: _Optional[str] = ..., offset: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., owner: _Optional[str] = ..., timer_id: _Optional[str] = ..., description: _Optional[str] = ..., obstacle: _Optional[_Union[Obstacle, str]] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("id", "explain")
    ID_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    id: str
    explain: bool
    def __init__(self, id: _Optional[str] = ..., explain: bool = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ("timer", "next_runs")
    TIMER_FIELD_NUMBER: _ClassVar[int]
    NEXT_RUNS_FIELD_NUMBER: _ClassVar[int]
    timer: Timer
    next_runs: _containers.RepeatedCompositeFieldContainer[_timestamp_pb2.Timestamp]
    def __init__(self, timer: _Optional[_Union[Timer, _Mapping]] = ..., next_runs: _Optional[_Iterable[_Union[_timestamp_pb2.Timestamp, _Mapping]]] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("callback", "id_prefix", "state", "deadline_from", "deadline_before", "page_size", "page_token", "soonest_first", "omit_payloads", "labels", "key", "explain")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    ID_PREFIX_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FROM_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_BEFORE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    SOONEST_FIRST_FIELD_NUMBER: _ClassVar[int]
    OMIT_PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    callback: str
    id_prefix: str
    state: TimerState
    deadline_from: _timestamp_pb2.Timestamp
    deadline_before: _timestamp_pb2.Timestamp
    page_size: int
    page_token: str
    soonest_first: bool
    omit_payloads: bool
    labels: _containers.ScalarMap[str, str]
    key: str
    explain: bool
    def __init__(self, callback: _Optional[str] = ..., id_prefix: _Optional[str] = ..., state: _Optional[_Union[TimerState, str]] = ..., deadline_from: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., deadline_before: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., soonest_first: bool = ..., omit_payloads: bool = ..., labels: _Optional[_Mapping[str, str]] = ..., key: _Optional[str] = ..., explain: bool = ...) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("timers", "next_page_token")
    TIMERS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    timers: _containers.RepeatedCompositeFieldContainer[Timer]
    next_page_token: str
    def __init__(self, timers: _Optional[_Iterable[_Union[Timer, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class StatsRequest(_message.Message):
    __slots__ = ("summaries", "name_contains")
    SUMMARIES_FIELD_NUMBER: _ClassVar[int]
    NAME_CONTAINS_FIELD_NUMBER: _ClassVar[int]
    summaries: int
    name_contains: str
    def __init__(self, summaries: _Optional[int] = ..., name_contains: _Optional[str] = ...) -> None: ...

class StatsResponse(_message.Message):
    __slots__ = ("now", "timers", "series", "in_flight", "paused", "dead_letters", "subscribers", "scheduled", "sent", "outcomes", "lateness_bounds_seconds", "lateness_counts", "memory_used_bytes", "memory_limit_bytes", "version", "daemon_paused", "clock_held", "store_bytes", "disk_room_bytes", "summaries", "total")
    class OutcomesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    NOW_FIELD_NUMBER: _ClassVar[int]
    TIMERS_FIELD_NUMBER: _ClassVar[int]
    SERIES_FIELD_NUMBER: _ClassVar[int]
    IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    DEAD_LETTERS_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIBERS_FIELD_NUMBER: _ClassVar[int]
    SCHEDULED_FIELD_NUMBER: _ClassVar[int]
    SENT_FIELD_NUMBER: _ClassVar[int]
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    LATENESS_BOUNDS_SECONDS_FIELD_NUMBER: _ClassVar[int]
    LATENESS_COUNTS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DAEMON_PAUSED_FIELD_NUMBER: _ClassVar[int]
    CLOCK_HELD_FIELD_NUMBER: _ClassVar[int]
    STORE_BYTES_FIELD_NUMBER: _ClassVar[int]
    DISK_ROOM_BYTES_FIELD_NUMBER: _ClassVar[int]
    SUMMARIES_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    now: _timestamp_pb2.Timestamp
    timers: int
    series: int
    in_flight: int
    paused: int
    dead_letters: int
    subscribers: int
    scheduled: int
    sent: int
    outcomes: _containers.ScalarMap[str, int]
    lateness_bounds_seconds: _containers.RepeatedScalarFieldContainer[float]
    lateness_counts: _containers.RepeatedScalarFieldContainer[int]
    memory_used_bytes: int
    memory_limit_bytes: int
    version: str
    daemon_paused: bool
    clock_held: bool
    store_bytes: int
    disk_room_bytes: int
    summaries: _containers.RepeatedCompositeFieldContainer[NamespaceSummary]
    total: NamespaceSummary
    def __init__(self, now: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., timers: _Optional[int] = ..., series: _Optional[int] = ..., in_flight: _Optional[int] = ..., paused: _Optional[int] = ..., dead_letters: _Optional[int] = ..., subscribers: _Optional[int] = ..., scheduled: _Optional[int] = ..., sent: _Optional[int] = ..., outcomes: _Optional[_Mapping[str, int]] = ..., lateness_bounds_seconds: _Optional[_Iterable[float]] = ..., lateness_counts: _Optional[_Iterable[int]] = ..., memory_used_bytes: _Optional[int] = ..., memory_limit_bytes: _Optional[int] = ..., version: _Optional[str] = ..., daemon_paused: bool = ..., clock_held: bool = ..., store_bytes: _Optional[int] = ..., disk_room_bytes: _Optional[int] = ..., summaries: _Optional[_Iterable[_Union[NamespaceSummary, _Mapping]]] = ..., total: _Optional[_Union[NamespaceSummary, _Mapping]] = ...) -> None: ...

class NamespaceSummary(_message.Message):
    __slots__ = ("name", "timers", "in_flight", "dead_letters", "oldest_due")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TIMERS_FIELD_NUMBER: _ClassVar[int]
    IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    DEAD_LETTERS_FIELD_NUMBER: _ClassVar[int]
    OLDEST_DUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    timers: int
    in_flight: int
    dead_letters: int
    oldest_due: _timestamp_pb2.Timestamp
    def __init__(self, name: _Optional[str] = ..., timers: _Optional[int] = ..., in_flight: _Optional[int] = ..., dead_letters: _Optional[int] = ..., oldest_due: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class HistoryRequest(_message.Message):
    __slots__ = ("id", "callback", "id_prefix", "outcome", "labels", "key", "time_from", "time_before", "limit", "page_token")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    ID_PREFIX_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    TIME_FROM_FIELD_NUMBER: _ClassVar[int]
    TIME_BEFORE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    id: str
    callback: str
    id_prefix: str
    outcome: Outcome
    labels: _containers.ScalarMap[str, str]
    key: str
    time_from: _timestamp_pb2.Timestamp
    time_before: _timestamp_pb2.Timestamp
    limit: int
    page_token: str
    def __init__(self, id: _Optional[str] = ..., callback: _Optional[str] = ..., id_prefix: _Optional[str] = ..., outcome: _Optional[_Union[Outcome, str]] = ..., labels: _Optional[_Mapping[str, str]] = ..., key: _Optional[str] = ..., time_from: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., time_before: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., limit: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class HistoryResponse(_message.Message):
    __slots__ = ("entries", "reaches_back_to", "next_page_token")
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    REACHES_BACK_TO_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[HistoryEntry]
    reaches_back_to: _timestamp_pb2.Timestamp
    next_page_token: str
    def __init__(self, entries: _Optional[_Iterable[_Union[HistoryEntry, _Mapping]]] = ..., reaches_back_to: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class HistoryEntry(_message.Message):
    __slots__ = ("time", "outcome", "timer_id", "event_id", "callback", "webhook_origin", "deadline", "sent", "attempt", "http_status", "error", "reply", "missed", "key", "labels")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TIME_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    TIMER_ID_FIELD_NUMBER: _ClassVar[int]
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    WEBHOOK_ORIGIN_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    SENT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    HTTP_STATUS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    REPLY_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    time: _timestamp_pb2.Timestamp
    outcome: Outcome
    timer_id: str
    event_id: str
    callback: str
    webhook_origin: str
    deadline: _timestamp_pb2.Timestamp
    sent: _timestamp_pb2.Timestamp
    attempt: int
    http_status: int
    error: str
    reply: str
    missed: int
    key: str
    labels: _containers.ScalarMap[str, str]
    def __init__(self, time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., outcome: _Optional[_Union[Outcome, str]] = ..., timer_id: _Optional[str] = ..., event_id: _Optional[str] = ..., callback: _Optional[str] = ..., webhook_origin: _Optional[str] = ..., deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., sent: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., attempt: _Optional[int] = ..., http_status: _Optional[int] = ..., error: _Optional[str] = ..., reply: _Optional[str] = ..., missed: _Optional[int] = ..., key: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ...) -> None: ...

class PreviewRequest(_message.Message):
    __slots__ = ("every", "gap", "cron", "timezone", "until", "start", "count", "rrule", "offset")
    EVERY_FIELD_NUMBER: _ClassVar[int]
    GAP_FIELD_NUMBER: _ClassVar[int]
    CRON_FIELD_NUMBER: _ClassVar[int]
    TIMEZONE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    RRULE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    every: _duration_pb2.Duration
    gap: _duration_pb2.Duration
    cron: str
    timezone: str
    until: _timestamp_pb2.Timestamp
    start: _timestamp_pb2.Timestamp
    count: int
    rrule: str
    offset: _duration_pb2.Duration
    def __init__(self, every: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., gap: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., cron: _Optional[str] = ..., timezone: _Optional[str] = ..., until: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., start: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., count: _Optional[int] = ..., rrule: _Optional[str] = ..., offset: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class PreviewResponse(_message.Message):
    __slots__ = ("deadlines", "description", "timezone")
    DEADLINES_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    TIMEZONE_FIELD_NUMBER: _ClassVar[int]
    deadlines: _containers.RepeatedCompositeFieldContainer[_timestamp_pb2.Timestamp]
    description: str
    timezone: str
    def __init__(self, deadlines: _Optional[_Iterable[_Union[_timestamp_pb2.Timestamp, _Mapping]]] = ..., description: _Optional[str] = ..., timezone: _Optional[str] = ...) -> None: ...

class PauseRequest(_message.Message):
    __slots__ = ("id", "callback", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    callback: str
    request_id: str
    def __init__(self, id: _Optional[str] = ..., callback: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class PauseResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ResumeRequest(_message.Message):
    __slots__ = ("id", "callback", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    callback: str
    request_id: str
    def __init__(self, id: _Optional[str] = ..., callback: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class ResumeResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RunNowRequest(_message.Message):
    __slots__ = ("id", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    request_id: str
    def __init__(self, id: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class RunNowResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CancelManyRequest(_message.Message):
    __slots__ = ("callback", "id_prefix", "labels", "key", "request_id", "dry_run")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    ID_PREFIX_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    callback: str
    id_prefix: str
    labels: _containers.ScalarMap[str, str]
    key: str
    request_id: str
    dry_run: bool
    def __init__(self, callback: _Optional[str] = ..., id_prefix: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., key: _Optional[str] = ..., request_id: _Optional[str] = ..., dry_run: bool = ...) -> None: ...

class CancelManyResponse(_message.Message):
    __slots__ = ("cancelled", "too_late")
    CANCELLED_FIELD_NUMBER: _ClassVar[int]
    TOO_LATE_FIELD_NUMBER: _ClassVar[int]
    cancelled: int
    too_late: int
    def __init__(self, cancelled: _Optional[int] = ..., too_late: _Optional[int] = ...) -> None: ...

class ApplyRequest(_message.Message):
    __slots__ = ("owner", "timers", "version", "allow_empty", "dry_run", "request_id")
    OWNER_FIELD_NUMBER: _ClassVar[int]
    TIMERS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ALLOW_EMPTY_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    owner: str
    timers: _containers.RepeatedCompositeFieldContainer[ScheduleRequest]
    version: int
    allow_empty: bool
    dry_run: bool
    request_id: str
    def __init__(self, owner: _Optional[str] = ..., timers: _Optional[_Iterable[_Union[ScheduleRequest, _Mapping]]] = ..., version: _Optional[int] = ..., allow_empty: bool = ..., dry_run: bool = ..., request_id: _Optional[str] = ...) -> None: ...

class ApplyResponse(_message.Message):
    __slots__ = ("created", "changed", "unchanged", "removed")
    CREATED_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    created: _containers.RepeatedScalarFieldContainer[str]
    changed: _containers.RepeatedScalarFieldContainer[str]
    unchanged: _containers.RepeatedScalarFieldContainer[str]
    removed: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, created: _Optional[_Iterable[str]] = ..., changed: _Optional[_Iterable[str]] = ..., unchanged: _Optional[_Iterable[str]] = ..., removed: _Optional[_Iterable[str]] = ...) -> None: ...

class PurgeRequest(_message.Message):
    __slots__ = ("labels", "id", "request_id", "dry_run")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    labels: _containers.ScalarMap[str, str]
    id: str
    request_id: str
    dry_run: bool
    def __init__(self, labels: _Optional[_Mapping[str, str]] = ..., id: _Optional[str] = ..., request_id: _Optional[str] = ..., dry_run: bool = ...) -> None: ...

class PurgeResponse(_message.Message):
    __slots__ = ("timers", "dead_letters", "history")
    TIMERS_FIELD_NUMBER: _ClassVar[int]
    DEAD_LETTERS_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    timers: int
    dead_letters: int
    history: int
    def __init__(self, timers: _Optional[int] = ..., dead_letters: _Optional[int] = ..., history: _Optional[int] = ...) -> None: ...

class RegisterCallbackRequest(_message.Message):
    __slots__ = ("name", "webhook", "headers", "secret", "timeout", "retry", "concurrency", "rate", "key_concurrency", "key_rate", "request_id")
    class HeadersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    WEBHOOK_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    RETRY_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    KEY_CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    KEY_RATE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    webhook: Webhook
    headers: _containers.ScalarMap[str, str]
    secret: str
    timeout: _duration_pb2.Duration
    retry: RetryPolicy
    concurrency: int
    rate: float
    key_concurrency: int
    key_rate: float
    request_id: str
    def __init__(self, name: _Optional[str] = ..., webhook: _Optional[_Union[Webhook, _Mapping]] = ..., headers: _Optional[_Mapping[str, str]] = ..., secret: _Optional[str] = ..., timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., retry: _Optional[_Union[RetryPolicy, _Mapping]] = ..., concurrency: _Optional[int] = ..., rate: _Optional[float] = ..., key_concurrency: _Optional[int] = ..., key_rate: _Optional[float] = ..., request_id: _Optional[str] = ...) -> None: ...

class RegisterCallbackResponse(_message.Message):
    __slots__ = ("callback",)
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    callback: Callback
    def __init__(self, callback: _Optional[_Union[Callback, _Mapping]] = ...) -> None: ...

class Callback(_message.Message):
    __slots__ = ("name", "registered", "webhook_origin", "method", "header_names", "own_secret", "timeout", "retry", "concurrency", "rate", "paused", "subscribers", "waiting", "due", "in_flight", "dead_letters", "oldest_due", "origin_down", "key_concurrency", "key_rate", "blocked", "more_due", "obstacle")
    NAME_FIELD_NUMBER: _ClassVar[int]
    REGISTERED_FIELD_NUMBER: _ClassVar[int]
    WEBHOOK_ORIGIN_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    HEADER_NAMES_FIELD_NUMBER: _ClassVar[int]
    OWN_SECRET_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    RETRY_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIBERS_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    DUE_FIELD_NUMBER: _ClassVar[int]
    IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    DEAD_LETTERS_FIELD_NUMBER: _ClassVar[int]
    OLDEST_DUE_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_DOWN_FIELD_NUMBER: _ClassVar[int]
    KEY_CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    KEY_RATE_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_FIELD_NUMBER: _ClassVar[int]
    MORE_DUE_FIELD_NUMBER: _ClassVar[int]
    OBSTACLE_FIELD_NUMBER: _ClassVar[int]
    name: str
    registered: bool
    webhook_origin: str
    method: str
    header_names: _containers.RepeatedScalarFieldContainer[str]
    own_secret: bool
    timeout: _duration_pb2.Duration
    retry: RetryPolicy
    concurrency: int
    rate: float
    paused: bool
    subscribers: int
    waiting: int
    due: int
    in_flight: int
    dead_letters: int
    oldest_due: _timestamp_pb2.Timestamp
    origin_down: bool
    key_concurrency: int
    key_rate: float
    blocked: int
    more_due: bool
    obstacle: Obstacle
    def __init__(self, name: _Optional[str] = ..., registered: bool = ..., webhook_origin: _Optional[str] = ..., method: _Optional[str] = ..., header_names: _Optional[_Iterable[str]] = ..., own_secret: bool = ..., timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., retry: _Optional[_Union[RetryPolicy, _Mapping]] = ..., concurrency: _Optional[int] = ..., rate: _Optional[float] = ..., paused: bool = ..., subscribers: _Optional[int] = ..., waiting: _Optional[int] = ..., due: _Optional[int] = ..., in_flight: _Optional[int] = ..., dead_letters: _Optional[int] = ..., oldest_due: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., origin_down: bool = ..., key_concurrency: _Optional[int] = ..., key_rate: _Optional[float] = ..., blocked: _Optional[int] = ..., more_due: bool = ..., obstacle: _Optional[_Union[Obstacle, str]] = ...) -> None: ...

class ListCallbacksRequest(_message.Message):
    __slots__ = ("page_size", "page_token", "name_prefix", "quick")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    NAME_PREFIX_FIELD_NUMBER: _ClassVar[int]
    QUICK_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    name_prefix: str
    quick: bool
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., name_prefix: _Optional[str] = ..., quick: bool = ...) -> None: ...

class ListCallbacksResponse(_message.Message):
    __slots__ = ("callbacks", "next_page_token")
    CALLBACKS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    callbacks: _containers.RepeatedCompositeFieldContainer[Callback]
    next_page_token: str
    def __init__(self, callbacks: _Optional[_Iterable[_Union[Callback, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class RemoveCallbackRequest(_message.Message):
    __slots__ = ("name", "request_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    request_id: str
    def __init__(self, name: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class RemoveCallbackResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DeadLetter(_message.Message):
    __slots__ = ("event_id", "timer_id", "callback", "webhook_origin", "payload", "payload_size", "header_names", "deadline", "died", "attempts", "last_error", "missed", "key", "labels")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    TIMER_ID_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    WEBHOOK_ORIGIN_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_SIZE_FIELD_NUMBER: _ClassVar[int]
    HEADER_NAMES_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    DIED_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    event_id: str
    timer_id: str
    callback: str
    webhook_origin: str
    payload: bytes
    payload_size: int
    header_names: _containers.RepeatedScalarFieldContainer[str]
    deadline: _timestamp_pb2.Timestamp
    died: _timestamp_pb2.Timestamp
    attempts: int
    last_error: str
    missed: int
    key: str
    labels: _containers.ScalarMap[str, str]
    def __init__(self, event_id: _Optional[str] = ..., timer_id: _Optional[str] = ..., callback: _Optional[str] = ..., webhook_origin: _Optional[str] = ..., payload: _Optional[bytes] = ..., payload_size: _Optional[int] = ..., header_names: _Optional[_Iterable[str]] = ..., deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., died: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., attempts: _Optional[int] = ..., last_error: _Optional[str] = ..., missed: _Optional[int] = ..., key: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ...) -> None: ...

class DeadLetterFilter(_message.Message):
    __slots__ = ("event_ids", "timer_id", "callback", "id_prefix", "labels", "key", "all")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    EVENT_IDS_FIELD_NUMBER: _ClassVar[int]
    TIMER_ID_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    ID_PREFIX_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    ALL_FIELD_NUMBER: _ClassVar[int]
    event_ids: _containers.RepeatedScalarFieldContainer[str]
    timer_id: str
    callback: str
    id_prefix: str
    labels: _containers.ScalarMap[str, str]
    key: str
    all: bool
    def __init__(self, event_ids: _Optional[_Iterable[str]] = ..., timer_id: _Optional[str] = ..., callback: _Optional[str] = ..., id_prefix: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., key: _Optional[str] = ..., all: bool = ...) -> None: ...

class ListDeadLettersRequest(_message.Message):
    __slots__ = ("filter", "page_size", "page_token", "omit_payloads")
    FILTER_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    OMIT_PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    filter: DeadLetterFilter
    page_size: int
    page_token: str
    omit_payloads: bool
    def __init__(self, filter: _Optional[_Union[DeadLetterFilter, _Mapping]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., omit_payloads: bool = ...) -> None: ...

class ListDeadLettersResponse(_message.Message):
    __slots__ = ("dead_letters", "next_page_token")
    DEAD_LETTERS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    dead_letters: _containers.RepeatedCompositeFieldContainer[DeadLetter]
    next_page_token: str
    def __init__(self, dead_letters: _Optional[_Iterable[_Union[DeadLetter, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class RetryDeadLettersRequest(_message.Message):
    __slots__ = ("filter", "request_id", "dry_run")
    FILTER_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    filter: DeadLetterFilter
    request_id: str
    dry_run: bool
    def __init__(self, filter: _Optional[_Union[DeadLetterFilter, _Mapping]] = ..., request_id: _Optional[str] = ..., dry_run: bool = ...) -> None: ...

class RetryDeadLettersResponse(_message.Message):
    __slots__ = ("retried",)
    RETRIED_FIELD_NUMBER: _ClassVar[int]
    retried: int
    def __init__(self, retried: _Optional[int] = ...) -> None: ...

class DeleteDeadLettersRequest(_message.Message):
    __slots__ = ("filter", "request_id", "dry_run")
    FILTER_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    filter: DeadLetterFilter
    request_id: str
    dry_run: bool
    def __init__(self, filter: _Optional[_Union[DeadLetterFilter, _Mapping]] = ..., request_id: _Optional[str] = ..., dry_run: bool = ...) -> None: ...

class DeleteDeadLettersResponse(_message.Message):
    __slots__ = ("deleted",)
    DELETED_FIELD_NUMBER: _ClassVar[int]
    deleted: int
    def __init__(self, deleted: _Optional[int] = ...) -> None: ...

class GetSecretRequest(_message.Message):
    __slots__ = ("callback",)
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    callback: str
    def __init__(self, callback: _Optional[str] = ...) -> None: ...

class GetSecretResponse(_message.Message):
    __slots__ = ("secret",)
    SECRET_FIELD_NUMBER: _ClassVar[int]
    secret: Secret
    def __init__(self, secret: _Optional[_Union[Secret, _Mapping]] = ...) -> None: ...

class Secret(_message.Message):
    __slots__ = ("current", "previous", "previous_until")
    CURRENT_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_UNTIL_FIELD_NUMBER: _ClassVar[int]
    current: str
    previous: str
    previous_until: _timestamp_pb2.Timestamp
    def __init__(self, current: _Optional[str] = ..., previous: _Optional[str] = ..., previous_until: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class RotateSecretRequest(_message.Message):
    __slots__ = ("callback", "secret", "overlap", "request_id")
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    callback: str
    secret: str
    overlap: _duration_pb2.Duration
    request_id: str
    def __init__(self, callback: _Optional[str] = ..., secret: _Optional[str] = ..., overlap: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., request_id: _Optional[str] = ...) -> None: ...

class RotateSecretResponse(_message.Message):
    __slots__ = ("secret",)
    SECRET_FIELD_NUMBER: _ClassVar[int]
    secret: Secret
    def __init__(self, secret: _Optional[_Union[Secret, _Mapping]] = ...) -> None: ...

class ExportRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ExportResponse(_message.Message):
    __slots__ = ("items", "estimated_items")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Item]
    estimated_items: int
    def __init__(self, items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ..., estimated_items: _Optional[int] = ...) -> None: ...

class Item(_message.Message):
    __slots__ = ("timer", "callback", "secret", "dead_letter", "owner", "request")
    TIMER_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    DEAD_LETTER_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    timer: StoredTimer
    callback: StoredCallback
    secret: Secret
    dead_letter: StoredDeadLetter
    owner: StoredOwner
    request: StoredRequest
    def __init__(self, timer: _Optional[_Union[StoredTimer, _Mapping]] = ..., callback: _Optional[_Union[StoredCallback, _Mapping]] = ..., secret: _Optional[_Union[Secret, _Mapping]] = ..., dead_letter: _Optional[_Union[StoredDeadLetter, _Mapping]] = ..., owner: _Optional[_Union[StoredOwner, _Mapping]] = ..., request: _Optional[_Union[StoredRequest, _Mapping]] = ...) -> None: ...

class StoredTimer(_message.Message):
    __slots__ = ("definition", "paused", "runs", "position", "owner")
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    definition: ScheduleRequest
    paused: bool
    runs: _containers.RepeatedCompositeFieldContainer[StoredRun]
    position: SeriesPosition
    owner: str
    def __init__(self, definition: _Optional[_Union[ScheduleRequest, _Mapping]] = ..., paused: bool = ..., runs: _Optional[_Iterable[_Union[StoredRun, _Mapping]]] = ..., position: _Optional[_Union[SeriesPosition, _Mapping]] = ..., owner: _Optional[str] = ...) -> None: ...

class StoredOwner(_message.Message):
    __slots__ = ("name", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class StoredRequest(_message.Message):
    __slots__ = ("request_id", "fingerprint", "answer", "expires")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    fingerprint: int
    answer: Result
    expires: _timestamp_pb2.Timestamp
    def __init__(self, request_id: _Optional[str] = ..., fingerprint: _Optional[int] = ..., answer: _Optional[_Union[Result, _Mapping]] = ..., expires: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class StoredRun(_message.Message):
    __slots__ = ("event_id", "deadline", "next_attempt", "attempts", "last_error", "missed", "timer_id")
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    NEXT_ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    TIMER_ID_FIELD_NUMBER: _ClassVar[int]
    event_id: str
    deadline: _timestamp_pb2.Timestamp
    next_attempt: _timestamp_pb2.Timestamp
    attempts: int
    last_error: str
    missed: int
    timer_id: str
    def __init__(self, event_id: _Optional[str] = ..., deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., next_attempt: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., attempts: _Optional[int] = ..., last_error: _Optional[str] = ..., missed: _Optional[int] = ..., timer_id: _Optional[str] = ...) -> None: ...

class SeriesPosition(_message.Message):
    __slots__ = ("deadline", "runs", "event_prefix", "anchor", "backlogs")
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    EVENT_PREFIX_FIELD_NUMBER: _ClassVar[int]
    ANCHOR_FIELD_NUMBER: _ClassVar[int]
    BACKLOGS_FIELD_NUMBER: _ClassVar[int]
    deadline: _timestamp_pb2.Timestamp
    runs: int
    event_prefix: str
    anchor: _timestamp_pb2.Timestamp
    backlogs: _containers.RepeatedCompositeFieldContainer[Backlog]
    def __init__(self, deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., runs: _Optional[int] = ..., event_prefix: _Optional[str] = ..., anchor: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., backlogs: _Optional[_Iterable[_Union[Backlog, _Mapping]]] = ...) -> None: ...

class Backlog(_message.Message):
    __slots__ = ("schedule", "deadline", "runs", "event_prefix", "anchor")
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    EVENT_PREFIX_FIELD_NUMBER: _ClassVar[int]
    ANCHOR_FIELD_NUMBER: _ClassVar[int]
    schedule: ScheduleRequest
    deadline: _timestamp_pb2.Timestamp
    runs: int
    event_prefix: str
    anchor: _timestamp_pb2.Timestamp
    def __init__(self, schedule: _Optional[_Union[ScheduleRequest, _Mapping]] = ..., deadline: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., runs: _Optional[int] = ..., event_prefix: _Optional[str] = ..., anchor: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class StoredCallback(_message.Message):
    __slots__ = ("definition", "registered", "paused", "secret")
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    REGISTERED_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    definition: RegisterCallbackRequest
    registered: bool
    paused: bool
    secret: Secret
    def __init__(self, definition: _Optional[_Union[RegisterCallbackRequest, _Mapping]] = ..., registered: bool = ..., paused: bool = ..., secret: _Optional[_Union[Secret, _Mapping]] = ...) -> None: ...

class StoredDeadLetter(_message.Message):
    __slots__ = ("definition", "run", "died")
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    DIED_FIELD_NUMBER: _ClassVar[int]
    definition: ScheduleRequest
    run: StoredRun
    died: _timestamp_pb2.Timestamp
    def __init__(self, definition: _Optional[_Union[ScheduleRequest, _Mapping]] = ..., run: _Optional[_Union[StoredRun, _Mapping]] = ..., died: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ImportRequest(_message.Message):
    __slots__ = ("items", "validate_only", "request_id")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Item]
    validate_only: bool
    request_id: str
    def __init__(self, items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ..., validate_only: bool = ..., request_id: _Optional[str] = ...) -> None: ...

class ImportResponse(_message.Message):
    __slots__ = ("imported", "kept", "errors")
    class ErrorsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Error
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...
    IMPORTED_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    imported: int
    kept: int
    errors: _containers.MessageMap[int, Error]
    def __init__(self, imported: _Optional[int] = ..., kept: _Optional[int] = ..., errors: _Optional[_Mapping[int, Error]] = ...) -> None: ...

class ListNamespacesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListNamespacesResponse(_message.Message):
    __slots__ = ("namespaces", "role", "allowed", "one_of_each_node")
    NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_FIELD_NUMBER: _ClassVar[int]
    ONE_OF_EACH_NODE_FIELD_NUMBER: _ClassVar[int]
    namespaces: _containers.RepeatedScalarFieldContainer[str]
    role: str
    allowed: _containers.RepeatedScalarFieldContainer[str]
    one_of_each_node: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, namespaces: _Optional[_Iterable[str]] = ..., role: _Optional[str] = ..., allowed: _Optional[_Iterable[str]] = ..., one_of_each_node: _Optional[_Iterable[str]] = ...) -> None: ...

class DeleteNamespaceRequest(_message.Message):
    __slots__ = ("name", "request_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    request_id: str
    def __init__(self, name: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class DeleteNamespaceResponse(_message.Message):
    __slots__ = ("timers", "dead_letters", "history")
    TIMERS_FIELD_NUMBER: _ClassVar[int]
    DEAD_LETTERS_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    timers: int
    dead_letters: int
    history: int
    def __init__(self, timers: _Optional[int] = ..., dead_letters: _Optional[int] = ..., history: _Optional[int] = ...) -> None: ...

class GetClusterRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetClusterResponse(_message.Message):
    __slots__ = ("nodes", "placements", "node_id", "lost_nodes")
    NODES_FIELD_NUMBER: _ClassVar[int]
    PLACEMENTS_FIELD_NUMBER: _ClassVar[int]
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    LOST_NODES_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[Node]
    placements: _containers.RepeatedCompositeFieldContainer[Placement]
    node_id: str
    lost_nodes: _containers.RepeatedCompositeFieldContainer[LostNode]
    def __init__(self, nodes: _Optional[_Iterable[_Union[Node, _Mapping]]] = ..., placements: _Optional[_Iterable[_Union[Placement, _Mapping]]] = ..., node_id: _Optional[str] = ..., lost_nodes: _Optional[_Iterable[_Union[LostNode, _Mapping]]] = ...) -> None: ...

class LostNode(_message.Message):
    __slots__ = ("id", "address", "lost", "namespaces")
    ID_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    id: str
    address: str
    lost: _timestamp_pb2.Timestamp
    namespaces: int
    def __init__(self, id: _Optional[str] = ..., address: _Optional[str] = ..., lost: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., namespaces: _Optional[int] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ("id", "address", "leaving", "started")
    ID_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    LEAVING_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    id: str
    address: str
    leaving: bool
    started: _timestamp_pb2.Timestamp
    def __init__(self, id: _Optional[str] = ..., address: _Optional[str] = ..., leaving: bool = ..., started: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Placement(_message.Message):
    __slots__ = ("namespace", "owner", "follower", "epoch")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FOLLOWER_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    owner: str
    follower: str
    epoch: int
    def __init__(self, namespace: _Optional[str] = ..., owner: _Optional[str] = ..., follower: _Optional[str] = ..., epoch: _Optional[int] = ...) -> None: ...

class AdvanceClockRequest(_message.Message):
    __slots__ = ("by", "request_id", "subscription_id")
    BY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIPTION_ID_FIELD_NUMBER: _ClassVar[int]
    by: _duration_pb2.Duration
    request_id: str
    subscription_id: str
    def __init__(self, by: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., request_id: _Optional[str] = ..., subscription_id: _Optional[str] = ...) -> None: ...

class AdvanceClockResponse(_message.Message):
    __slots__ = ("now", "in_flight")
    NOW_FIELD_NUMBER: _ClassVar[int]
    IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    now: _timestamp_pb2.Timestamp
    in_flight: int
    def __init__(self, now: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., in_flight: _Optional[int] = ...) -> None: ...
