"""Durability: the stores that hold journals, and the code that commits, loads and compacts them."""
