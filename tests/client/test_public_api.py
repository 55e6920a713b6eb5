"""What the package exports, and what an editor can show of it."""

import subprocess
import sys

import timerd_client
from timerd_client import AsyncClient, Client


def test_both_clients_have_the_same_names():
    def names(kind):
        return {name for name in dir(kind) if not name.startswith("_")}

    assert names(Client) == names(AsyncClient)
    assert all(hasattr(timerd_client, name) for name in timerd_client.__all__)


def test_light_imports_load_no_grpc():
    code = "import sys, timerd.testing; from timerd_client import verify_webhook, TimerdError\n"
    code += "assert not {'grpc', 'google.protobuf', 'timerd.daemon'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
