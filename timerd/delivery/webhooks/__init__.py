"""Sends events as signed HTTP requests, to the addresses that are allowed."""
