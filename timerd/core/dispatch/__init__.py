"""Decides which receiver gets which due timer, and tracks the attempts until they end."""
