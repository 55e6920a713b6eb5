"""The classic ways to keep timers and to wake for them, side by side with timerd's own."""
