"""Runs the commands in docs/api.md in order, and holds their output against the page."""

import json
import re
import shlex
import subprocess

from tests.harness import PATIENCE, clean_env, program
from tests.helpers.docs import blocks

PAGE = "docs/api.md"
VARIES = re.compile(r"\.\.\.|\d{4}-\d\d-\d\dT.*Z")


def documents(lines):
    text = ""
    for line in lines:
        text += line
        if text.count("{") == text.count("}"):
            yield json.loads(text)
            text = ""


def assert_shown(shown, actual):
    """The page may leave out fields, and its ids and times are only examples."""
    if isinstance(shown, dict):
        for name, value in shown.items():
            assert_shown(value, actual[name])
    elif isinstance(shown, list):
        for pair in zip(shown, actual, strict=True):
            assert_shown(*pair)
    else:
        assert actual if VARIES.fullmatch(str(shown)) else actual == shown


def test_the_tour_runs_as_shown(start_daemon):
    grpcurl = program("grpcurl")
    program("curl")
    daemon = start_daemon("--memory")
    addresses = {"127.0.0.1:8051": daemon.http_address, "127.0.0.1:50051": daemon.address}
    shorthand, *commands = (
        re.sub(r"127\.0\.0\.1:\d+", lambda address: addresses[address[0]], block)
        for block in blocks(PAGE, "sh")
    )
    env = clean_env(no_proxy="127.0.0.1")
    stream = None
    try:
        for command, output in zip(commands, blocks(PAGE, "json"), strict=True):
            shown = list(documents(output.splitlines()))
            if command.startswith("grpcurl"):
                words = [grpcurl, *shlex.split(command)[1:]]
                stream = subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=env)
                responses = documents(stream.stdout)
                actual = [next(responses), next(each for each in responses if "events" in each)]
                env["RECEIPT"] = actual[1]["events"][0]["receipt"]
            else:
                script = ["sh", "-ec", shorthand + command]
                printed = subprocess.check_output(script, text=True, env=env, timeout=PATIENCE)
                actual = list(documents(printed.splitlines()))
            assert_shown(shown, actual)
    finally:
        if stream:
            stream.kill()
            stream.communicate()
