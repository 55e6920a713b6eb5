"""`timerd.testing`, and the examples of its page."""

from datetime import timedelta

import pytest

from tests.client.support import run_examples
from tests.helpers.docs import blocks
from timerd.testing import TimerdServer


def test_the_page_on_testing(timerd_server):
    names = run_examples(*blocks("docs/testing-your-code.md", "python"))
    names["test_a_trial_ends_after_three_days"](timerd_server)
    timerd_server.advance(timedelta(days=1))
    assert timerd_server.client().history().entries[0].outcome == "delivered"


def test_a_test_server_that_cannot_start_says_why():
    with pytest.raises(RuntimeError, match="--no-such-flag"), TimerdServer("--no-such-flag"):
        pass
