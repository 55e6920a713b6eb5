"""Every feature through every interface, and delivery in every shape."""
