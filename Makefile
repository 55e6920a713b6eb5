PYTHON ?= python3
BIN := .venv/bin
STUBS := clients/python/timerd_client/v1

.PHONY: run test test-slow test-all lint stubs check-stubs

run: .venv/.run
	$(BIN)/timerd serve $(ARGS)

# Tests start hundreds of processes. Where Python may not cache bytecode, each would compile anew.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 4 --dist loadfile

test: .venv/.dev
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: .venv/.dev
	$(PYTEST) -m slow $(ARGS)

test-all: .venv/.dev
	$(PYTEST) $(ARGS)

lint: .venv/.dev .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint protos

stubs: .venv-stubs/.ready
	$(generate)
	cp build/stubs/timerd/v1/* $(STUBS)

check-stubs: .venv-stubs/.ready
	$(generate)
	diff -r -x __init__.py -x __pycache__ build/stubs/timerd/v1 $(STUBS)

# The proto keeps its own path, so that protobuf takes stubs that users generate from it for the
# same file. Only the names of the Python modules are changed.
define generate
rm -rf build/stubs && mkdir -p build/stubs
.venv-stubs/bin/python -m grpc_tools.protoc -Iprotos timerd/v1/timers.proto \
	--python_out=build/stubs --pyi_out=build/stubs --grpc_python_out=build/stubs
perl -pi -e 's/timerd(?=\.v1( import |\.)timers_pb2)/timerd_client/' build/stubs/timerd/v1/*
endef

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e '.[$*]'
	touch $@

# Stubs refuse a runtime older than their generator, so an old generator gets
# an environment of its own.
.venv-stubs/.ready:
	$(PYTHON) -m venv .venv-stubs
	.venv-stubs/bin/python -m pip install -q --disable-pip-version-check grpcio-tools==1.71.0
	touch $@
