"""Stubs generated from protos/timerd/v1/timers.proto by `make stubs`."""
