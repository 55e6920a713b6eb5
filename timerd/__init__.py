"""Durable timers over gRPC, and `JobScheduler` for timers within one process."""

# Importing typing for this would slow the start of every command. Type checkers go by the name.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from timerd.scheduler import JobScheduler
else:

    def __getattr__(name):
        if name != "JobScheduler":
            raise AttributeError(f"module 'timerd' has no attribute {name!r}")
        from timerd.scheduler import JobScheduler

        return JobScheduler


__all__ = ["JobScheduler"]
