"""A real timerd on a manual clock, for the tests of code that uses timers."""
