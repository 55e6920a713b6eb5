"""The benchmark behind `timerd bench`. Its workloads also run on other timer systems."""
