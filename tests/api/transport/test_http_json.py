"""The sliced JSON mapping, against protobuf's own."""

import asyncio
import json

import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import seconds
from timerd.api.transport import http_json
from timerd.common.errors import ApiError, Code
from timerd_client.v1 import timers_pb2 as pb

SECRET = "https://user:hunter2@shop.example/hook?key=hunter2"


async def parsed(body, kind=pb.ScheduleRequest):
    message = kind()
    await http_json.parse(body if isinstance(body, bytes) else json.dumps(body).encode(), message)
    return message


def large_batch():
    batch = pb.BatchRequest(request_id="r")
    for row in range(300):
        batch.operations.add().schedule.CopyFrom(
            pb.ScheduleRequest(
                id=f"é-{row}",
                delay=seconds(-row / 8),
                payload=bytes(range(row % 256)),
                headers={"a": "b"},
                if_exists=pb.IF_EXISTS_KEEP,
                retry={},
            )
        )
    columns = batch.operations.add().schedule_columns
    columns.ids.extend(map(str, range(500)))
    columns.deadlines_us.extend(range(2**60, 2**60 + 500))
    columns.payloads.extend([b"\xfb\xff"] * 500)
    columns.shared.add(headers={f"h{row}": "v" for row in range(500)})
    batch.operations.add(ack={"again": {"payload": b""}})
    batch.operations.add(ack={"hand_back": False})
    batch.operations.add(cancel={})
    return batch


def large_results():
    errors = {row: pb.Error(code=6, message="taken") for row in range(300)}
    columns = {"errors": errors, "deadlines_us": dict.fromkeys(range(300), 2**60)}
    return pb.BatchResponse(results=[{"columns": columns}, {"ack": {}}])


@pytest.mark.parametrize("proto_names", [True, False])
async def test_reads_what_protobuf_writes_in_either_spelling(proto_names):
    document = json_format.MessageToDict(large_batch(), preserving_proto_field_name=proto_names)
    assert await parsed(document, pb.BatchRequest) == large_batch()


@pytest.mark.parametrize(
    "make",
    [large_batch, large_results, lambda: pb.PreviewResponse(deadlines=[{"seconds": 9}] * 500)],
)
async def test_writes_what_protobuf_writes(make):
    expected = json_format.MessageToDict(make(), always_print_fields_with_no_presence=True)
    assert json.loads(await http_json.render(make())) == expected


async def test_other_work_runs_between_slices(monkeypatch):
    monkeypatch.setattr(http_json, "SLICE_S", 0)
    document = json_format.MessageToDict(large_batch())
    for work in parsed(document, pb.BatchRequest), http_json.render(large_batch()):
        task, turns = asyncio.ensure_future(work), 0
        while not task.done():
            turns += 1
            await asyncio.sleep(0)
        assert task.result()
        assert turns > 300


@pytest.mark.parametrize("body", [b"", b" \r\n", b"\xef\xbb\xbf{}\r\n", b'{"id": null}'])
async def test_an_empty_body_a_byte_order_mark_and_null_are_harmless(body):
    assert await parsed(body) == pb.ScheduleRequest()


@pytest.mark.parametrize("text", ["+/8=", "+/8", "-_8=", "-_8"])
async def test_takes_both_base64_alphabets_with_or_without_padding(text):
    assert (await parsed({"payload": text})).payload == b"\xfb\xff"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"payload": SECRET}, "payload must be a string in base64"),
        ({"payload": "hello you"}, "payload must be a string in base64"),
        ({"payload": {"key": SECRET}}, "payload must be a string in base64"),
        ({"webhook": SECRET}, "webhook must be a JSON object"),
        ({"webhook": {"url": [SECRET]}}, "webhook.url must be a string"),
        ({"headers": {"Authorization": [SECRET]}}, "headers must be a JSON object of strings"),
        ({"headers": [SECRET]}, "headers must be a JSON object of strings"),
        ({"delay": SECRET}, 'delay must be seconds as a string, such as "90s"'),
        ({"delay": 30}, "delay must be seconds"),
        ({"delay": "500ms"}, "delay must be seconds"),
        ({"deadline": "2030-01-31T09:00:00"}, "deadline must be an RFC 3339 time with a zone"),
        ({"ifExists": SECRET}, "ifExists must be one of IF_EXISTS_FAIL, IF_EXISTS_REPLACE"),
        ({"max_runs": -1}, "max_runs must be a whole number, 0 or more"),
        ({"catch_up": "yes"}, "catch_up must be true or false"),
        ({"dealy": "1s"}, 'ScheduleRequest has no field "dealy"; it takes id, callback'),
        ({SECRET: 1}, "ScheduleRequest has an unknown field"),
        ({"max_runs": 1, "maxRuns": 2}, "maxRuns cannot be given together with max_runs"),
        ([SECRET], "the body must be a JSON object"),
        (b'{"id": ' + SECRET.encode(), "the body is not valid JSON"),
        (b'{"id": "\xff"}', "UTF-8"),
        pytest.param(b"[" * 100_000, "not deeply nested", id="deep"),
    ],
)
async def test_an_error_names_the_field_and_quotes_nothing(body, message):
    with pytest.raises(ApiError) as refusal:
        await parsed(body)
    assert refusal.value.code == Code.INVALID_ARGUMENT
    assert message in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        ({"schedule": {"delay": "1h"}}, r"operations\[1\].schedule.delay must be"),
        ({"cancel": {}, "ack": {}}, r"operations\[1\].ack cannot be given together with cancel"),
        ({"ack": {"receipts": "r"}}, r"operations\[1\].ack.receipts must be a list"),
        ({"ack": {"receipts": [1]}}, r"each of operations\[1\].ack.receipts must be a string"),
    ],
)
async def test_an_error_in_a_batch_names_the_operation(operation, message):
    with pytest.raises(ApiError, match=message):
        await parsed({"operations": [{"cancel": {}}, operation]}, pb.BatchRequest)


async def test_too_many_values_are_refused_before_decoding():
    with pytest.raises(ApiError, match="500,000 values"):
        await parsed(b"[" + b"0," * 500_001)


_NAMES = st.sampled_from([*pb.ScheduleRequest.DESCRIPTOR.fields_by_name, "url", "max_attempts"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("1.-esTZ:=é", max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_NAMES, inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=150)
@given(_NAMES, _VALUES)
def test_any_document_is_read_as_protobuf_reads_it_or_refused(name, value):
    try:
        message = asyncio.run(parsed({name: value}))
    except ApiError as refusal:
        assert refusal.code == Code.INVALID_ARGUMENT
    else:
        assert message == json_format.ParseDict({name: value}, pb.ScheduleRequest())


@pytest.mark.parametrize("text", ["5.5e-05s", "1.5e-3s"])
async def test_a_duration_with_an_exponent_is_refused_and_not_misread(text):
    with pytest.raises(ApiError, match="delay must be"):
        await parsed({"delay": text})


BAD_TIMES = [
    *(
        f"2030-01-31T09:00:00{zone}"
        for zone in ["+99:99", "+9999", "+130", "+24:00", "-00:60", "+-5:00", "+05:-30"]
    ),
    *(f"2030-01-31T09:00:00{zone}" for zone in ["+1_0:00", "+05:3", "+05:30 ", ".5e1Z", ".1_0Z"]),
    *("2030-02-30T09:00:00Z", "2030-01-31T24:00:00Z", "2030-01-31T09:00:61Z"),
]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("deadline", text) for text in BAD_TIMES),
        *(("delay", text) for text in ["1_0s", "1,5s", "5s\n", "--5s", "s"]),
        *(("max_runs", value) for value in [True, 1.5, "1_0", "\t5", 1e17, "9007199254740993.0"]),
        *(("if_exists", value) for value in [True, 2.9, 99, "KEEP", []]),
        *(("payload", text) for text in ["hi", "cart-42", "a-b/", "====", "QQ==QQ==", 1234]),
        *(("catch_up", value) for value in [1, "false"]),
        *(("headers", {"a": value}) for value in [None, 1, True]),
        ("id", 42),
    ],
)
async def test_a_value_that_could_be_misread_is_refused(name, value):
    with pytest.raises(ApiError, match=f"^{name} must be"):
        await parsed({name: value})


@pytest.mark.parametrize("rate", [True, "1_0", "NaN", "inf", 10**400])
async def test_a_rate_is_a_number(rate):
    with pytest.raises(ApiError, match=r"rate must be a number|not valid JSON"):
        await parsed({"rate": rate}, pb.RegisterCallbackRequest)


@pytest.mark.parametrize(
    ("name", "value", "plainly"),
    [
        ("deadline", "2030-01-31T14:45:00.5+05:45", "2030-01-31T09:00:00.5Z"),
        ("deadline", "2030-01-31 06:30:00-02:30", "2030-01-31T09:00:00Z"),
        ("deadline", "2030-01-31T08:30:00-0030", "2030-01-31T09:00:00Z"),
        ("deadline", "2030-01-31t09:00:00z", "2030-01-31T09:00:00Z"),
        ("delay", "2.9999999999999996s", "3s"),
        ("delay", "-0.5s", "-0.500s"),
        ("max_runs", "9007199254740993", 2**53 + 1),
        ("max_runs", 1e3, 1000),
        ("max_runs", "1e3", 1000),
        ("if_exists", pb.IF_EXISTS_KEEP, "IF_EXISTS_KEEP"),
        ("payload", "", ""),
    ],
)
async def test_other_spellings_give_the_same_value(name, value, plainly):
    expected = json_format.ParseDict({name: plainly}, pb.ScheduleRequest())
    assert await parsed({name: value}) == expected


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b'{"delay": "1s", "delay": "2s"}', '"delay"'),
        (b'{"delay": "1s", "delay": null}', '"delay"'),
        (rb'{"id": "a", "\u0069d": "\u003a"}', '"id"'),
        (b'{"retry": {"max_attempts": 1}, "retry": {}}', '"retry"'),
        (b'{"headers": {"X-Tag": "a", "X-Tag": "b"}}', '"X-Tag"'),
        (b'{"headers": {"hunter2:": "a", "hunter2:": "b"}}', "a key"),
    ],
)
async def test_a_repeated_key_is_refused(body, named):
    with pytest.raises(ApiError, match=f"has {named} twice"):
        await parsed(body)


async def test_colons_in_text_are_no_repeated_keys():
    assert (await parsed(rb'{"id": "a:\u003a\\u003A"}')).id == r"a::\u003A"
