"""`timerd bench`: workloads written against `System`, so that peers can run the same ones."""
