"""Runs engines on the event loop: their clock, their wake-ups and their journals."""
