"""Converts between protobuf messages and the core's values. Input is checked on its way in."""
