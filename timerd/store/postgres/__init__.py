"""The store of a cluster: journals in PostgreSQL, and the connections that reach them."""
