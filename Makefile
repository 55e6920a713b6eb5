PYTHON ?= python3
BIN := .venv/bin
STUBS := clients/python/timerd_client/v1

.PHONY: run test lint stubs check-stubs

run: .venv/.run
	$(BIN)/timerd serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -q -n 4 --dist loadfile $(ARGS)

lint: .venv/.dev .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint protos

stubs: .venv-stubs/.ready
	$(call generate,clients/python)

check-stubs: .venv-stubs/.ready
	rm -rf build/stubs && mkdir -p build/stubs
	$(call generate,build/stubs)
	diff -r -x __init__.py -x __pycache__ build/stubs/timerd_client/v1 $(STUBS)

generate = .venv-stubs/bin/python -m grpc_tools.protoc -Itimerd_client/v1=protos/timerd/v1 \
	--python_out=$(1) --pyi_out=$(1) --grpc_python_out=$(1) timerd_client/v1/timers.proto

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
