"""The systems that timerd is compared with, each set to sync before it replies."""
