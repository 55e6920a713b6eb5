"""The records that an engine writes for each change, and how they are replayed."""
