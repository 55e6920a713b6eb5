"""Data structures that order things by time. They are handed the time, and never read a clock."""
