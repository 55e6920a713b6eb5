"""Units, errors, limits and small helpers that every other package may use."""
