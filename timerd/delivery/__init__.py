"""Carries due events to subscribers and webhooks."""
