"""When the runs of a recurring timer are due: intervals, cron, calendar rules and time zones."""
