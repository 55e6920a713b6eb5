"""An integration whose library is not installed."""

import sys
from importlib import import_module

import pytest


@pytest.mark.parametrize(
    ("module", "extra"), [("outbox", "sqlalchemy"), ("django", "django"), ("celery", "celery")]
)
def test_the_import_names_the_extra(monkeypatch, module, extra):
    monkeypatch.delitem(sys.modules, f"timerd_client.{module}", raising=False)
    for name in [extra, *(name for name in sys.modules if name.startswith(f"{extra}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ModuleNotFoundError, match=rf"install timerd-client\[{extra}]"):
        import_module(f"timerd_client.{module}")
