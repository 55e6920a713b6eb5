"""What the package exports, and what an editor can show of it."""

import ast
import inspect
import subprocess
import sys
from itertools import pairwise

import pytest

import timerd.testing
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


def undocumented(definition):
    """Reads the source as an editor does, which sees no docstring that is set at run time."""
    if not ast.get_docstring(definition):
        yield definition.name
    if isinstance(definition, ast.ClassDef):
        for node, following in pairwise([*definition.body, None]):
            match node, following:
                case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name), _:
                    if not name.startswith("_") and not ast.get_docstring(node):
                        yield name
                case ast.Assign(), ast.Expr(ast.Constant(str())):
                    pass
                case ast.Assign([ast.Name(name)], ast.Call(args=[_, *_])), _:  # a wrapped method
                    yield name


@pytest.mark.parametrize("module", [timerd_client, timerd.testing])
def test_every_public_name_has_a_docstring(module):
    names = getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"])
    values = [inspect.unwrap(getattr(module, name)) for name in names]
    ours = [
        part
        for value in values
        for part in getattr(value, "__mro__", [value])
        if getattr(part, "__module__", "").startswith("timerd")
    ]
    assert {Client, timerd.testing.TimerdServer} & set(ours)
    missing = []
    for part in ours:
        tree = ast.parse(inspect.getsource(sys.modules[part.__module__]))
        [definition] = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == part.__name__
        ]
        missing += [f"{part.__name__}: {name}" for name in undocumented(definition)]
    assert missing == []


def test_schedule_explains_each_of_its_options():
    arguments = inspect.signature(Client.schedule).parameters.keys() - {"self", "options"}
    for name in *arguments, *timerd_client.TimerOptions.__annotations__:
        assert f" {name}: " in Client.schedule.__doc__
