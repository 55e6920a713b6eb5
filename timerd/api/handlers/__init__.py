"""One function for each RPC, grouped by what it acts on."""
