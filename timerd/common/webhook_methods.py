"""The HTTP methods that a webhook may use. Not in `limits`, which would slow every command."""

METHODS = ("POST", "PUT", "PATCH", "DELETE", "GET")
