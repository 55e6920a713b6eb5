"""Serves one table of RPCs over gRPC and HTTP."""
