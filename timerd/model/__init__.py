"""The values that pass between the core and the layers round it, such as timers and attempts."""
