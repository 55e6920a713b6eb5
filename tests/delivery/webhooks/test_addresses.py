"""The address policy as a pure function: nothing here opens a socket."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from timerd.common.errors import ApiError, Code, InvalidArgument, StartupError
from timerd.delivery.webhooks.addresses import AddressPolicy

NOT_PUBLIC = """
    127.0.0.1 127.8.9.1 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1
    168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 [::] [::1] [fe80::1]
    [fd00:ec2::254] [fec0::1] [ff0e::1] [::ffff:10.0.0.1] [::10.0.0.1] [64:ff9b::10.0.0.1]
    [64:ff9b:1::1] [2002:a00:1::] [2001::1] localhost LOCALHOST. app.localhost
"""


def allows(policy, url, namespace="default"):
    try:
        policy.check(namespace, url)
    except ApiError as refusal:
        assert refusal.code == Code.PERMISSION_DENIED
        assert "--webhook-allow" in str(refusal)
        return False
    return True


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("https://shop.example/due?key=1#top", "https://shop.example"),
        ("HTTPS://Shop.Example:443", "https://shop.example"),
        ("http://shop.example:443?x", "http://shop.example:443"),
        ("http://shop.example:/", "http://shop.example"),
        ("http://user:p@ss@shop.example:08080/", "http://shop.example:8080"),
        ("http://shop.example#@10.0.0.1/", "http://shop.example"),
        ("https://bücher.example/größe", "https://xn--bcher-kva.example"),
        ("http://my_service:8000/", "http://my_service:8000"),
        ("http://8.8.8.8/", "http://8.8.8.8"),
        ("http://[2606:4700:0::1111]:81/", "http://[2606:4700::1111]:81"),
        ("http://[64:ff9b::8.8.8.8]/", "http://[64:ff9b::808:808]"),
    ],
)
def test_a_url_gives_its_normal_origin(url, origin):
    assert AddressPolicy([]).check("default", url) == origin


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("shop.example/hush", "http://"),
        ("ftp://shop.example/hush", "http://"),
        ("http:///hush", "no host"),
        ("http://hush@/", "no host"),
        ("http://shop.example/hush\r\nHost: x", "control"),
        ("http://shop.example/hush ", "spaces"),
        ("http://shop.example/hush" + "é" * 1013, "2,048 bytes"),
        ("http://shop.example:0/hush", "port"),
        ("http://shop.example:65536/hush", "port"),
        ("http://user:hush/word@shop.example/", "port"),
        ("http://shop.example\\@hush.example/", "bad host"),
        ("http://2130706433/hush", "bad host"),
        ("http://0x7f.1/hush", "bad host"),
        ("http://0177.0.0.1/hush", "bad host"),
        ("http://127.1/hush", "bad host"),
        ("http://127.0.0.1./hush", "bad host"),
        ("http://%31%32%37.0.0.1/hush", "bad host"),
        ("http://[fe80::1%25eth0]/hush", "bad host"),
        ("http://[shop.example]/hush", "bad host"),
        ("http://shop..example/hush", "bad host"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_url_is_refused_by_cause_and_not_repeated(url, cause):
    with pytest.raises(InvalidArgument, match=rf"webhook\.url.*{cause}") as refused:
        AddressPolicy([]).check("default", url)
    assert "hush" not in str(refused.value)


@given(st.text(st.sampled_from("a1.:@[]/\\%#?-x0é\u3002\uff11\uff0f"), max_size=14))
def test_any_url_is_refused_or_gives_an_origin_that_others_read_alike(rest):
    policy = AddressPolicy([])
    try:
        origin = policy.check("default", "http://" + rest)
    except ApiError:
        return
    assert str(URL(origin).origin()) == origin == policy.check("default", origin)


@pytest.mark.parametrize("host", NOT_PUBLIC.split())
def test_only_public_addresses_are_open_by_default(host):
    assert not allows(AddressPolicy([]), f"http://{host}/")


def test_an_address_in_wide_digits_is_still_an_address():
    assert not allows(AddressPolicy([]), "http://\uff11\uff10.0.0.1/")


@pytest.mark.parametrize(
    ("entry", "opened", "closed"),
    [
        ("10.0.0.0/8", "10.2.3.4", "192.168.0.1"),
        ("10.0.0.0/8", "[::ffff:10.2.3.4]", "[::1]"),
        (" 127.0.0.1 ", "localhost", "127.0.0.2"),
        ("localhost", "127.0.0.1", "10.0.0.1"),
        ("[::1]", "[::1]", "127.0.0.1"),
        ("fd00::/8", "[fd12::1]", "[fe80::1]"),
        ("0.0.0.0/0", "10.0.0.1", "0.0.0.0"),
    ],
)
def test_an_entry_opens_what_it_names_and_no_more(entry, opened, closed):
    policy = AddressPolicy([entry])
    assert allows(policy, f"http://{opened}/")
    assert not allows(policy, f"http://{closed}/")


def test_an_entry_with_a_namespace_opens_nothing_to_the_others():
    policy = AddressPolicy(["shop=10.0.0.0/8", "192.168.0.1"])
    assert allows(policy, "http://10.0.0.1/", "shop")
    assert allows(policy, "http://192.168.0.1/", "shop")
    assert not allows(policy, "http://10.0.0.1/", "blog")


@pytest.mark.parametrize(
    ("namespace", "host", "opened"),
    [
        ("blog", "hooks.internal", True),
        ("blog", "hooks.internal.", True),
        ("blog", "more.hooks.internal", False),
        ("shop", "cart.shop.svc", True),
        ("shop", "workshop.svc", False),
        ("blog", "cart.shop.svc", False),
    ],
)
def test_an_allowed_name_may_resolve_to_a_private_address(namespace, host, opened):
    policy = AddressPolicy(["Hooks.Internal", "shop=*.shop.svc"])
    objection = policy.objection(policy.reach(namespace, host), "10.0.0.1", 80)
    assert (objection is None) == opened


@pytest.mark.parametrize(
    "entry",
    ["", "=a", "a b=c", "http://a", "a:80", "10.0.0.1/8", "10.0.0.0/33", "10.1", "*", "a,b"],
)
def test_a_bad_entry_stops_the_start(entry):
    with pytest.raises(StartupError, match="--webhook-allow"):
        AddressPolicy([entry])


@pytest.mark.parametrize("listening", ["127.0.0.1", "0.0.0.0", "[::]", "::", "localhost", ""])
def test_no_entry_opens_the_daemons_own_port(listening):
    policy = AddressPolicy(["0.0.0.0/0", "self.internal"])
    assert allows(policy, "http://127.0.0.1:7000/")
    policy.forbid_own(listening, 7000)
    assert not allows(policy, "http://127.0.0.1:7000/")
    assert not allows(policy, "http://[::ffff:127.0.0.1]:7000/")
    assert "own port" in policy.objection(policy.reach("a", "self.internal"), "127.0.0.1", 7000)
    assert allows(policy, "http://127.0.0.1:7001/")
    assert allows(policy, "http://203.0.113.9:7000/")
