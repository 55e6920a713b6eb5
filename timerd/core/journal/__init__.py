"""The records that an engine writes for each change, until they are committed."""
