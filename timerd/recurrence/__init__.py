"""When the runs of a recurring timer are due: intervals, cron and time zones."""
