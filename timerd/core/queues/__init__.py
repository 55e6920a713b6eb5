"""Where timers wait for their receivers, and what limits how many may be sent."""
