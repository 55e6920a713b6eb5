"""Parsers for what people type. Each raises a ValueError that names the cause."""
