"""The commands timerd_relay and timerd_worker."""
