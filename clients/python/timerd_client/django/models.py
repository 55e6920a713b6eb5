"""The outbox table, with the same columns as for SQLAlchemy."""

from django.db import models

from timerd_client._outbox import TABLE


class OutboxRow(models.Model):
    """A call that waits for the relay, or that the daemon refused: then `error` says why."""

    id = models.BigAutoField(primary_key=True)
    position = models.BigIntegerField()
    namespace = models.TextField(blank=True)
    timer_id = models.TextField()
    kind = models.TextField()
    request = models.BinaryField()
    request_id = models.TextField()
    error = models.TextField(null=True, blank=True)

    class Meta:
        db_table = TABLE
        indexes = (
            models.Index(
                fields=["position", "id"],
                name="timerd_outbox_pending",
                condition=models.Q(error__isnull=True),
            ),
        )

    def __str__(self) -> str:
        return f"{self.kind} {self.timer_id}"
