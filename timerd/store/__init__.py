"""The journal: where records are kept, and how they get there."""
