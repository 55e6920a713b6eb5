"""Durable timers over gRPC."""
