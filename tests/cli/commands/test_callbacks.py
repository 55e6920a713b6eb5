"""callbacks and secret."""

import json


def test_a_callback_is_registered_listed_and_removed_without_showing_its_secrets(cli):
    secret = "whsec_" + "QUJD" * 8
    shown = cli(
        "callbacks register hook --url http://127.0.0.1:9/hunter2 --method put -H 'Key: hunter2' "
        "--timeout 5s --max-attempts 3 --concurrency 4 --rate 2.5 --secret-file -",
        input=secret + "\n",
    )
    hook = cli.one("callbacks list")
    assert (hook["method"], hook["timeout"], hook["rate"]) == ("PUT", "5s", 2.5)
    assert "hunter2" not in shown + cli("callbacks") + json.dumps(hook)
    assert cli("secret --callback hook") == secret + "\n" != cli("secret")
    cli("callbacks remove hook")
    assert cli.json("callbacks") == []


def test_a_rotated_secret_keeps_the_old_one_for_a_while(cli):
    old = cli("secret")
    new = cli("secret rotate --overlap 1h")
    both = cli.one("secret")
    assert [both["previous"], both["current"]] == [old.strip(), new.strip()] and old != new
