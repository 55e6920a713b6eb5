"""Creates the outbox table, and on PostgreSQL the trigger that keeps commit order."""

from typing import Any

from django.db import migrations, models

from timerd_client._outbox import DROP_TRIGGER, ENSURE_TRIGGER


class PostgresSQL(migrations.RunSQL):
    """SQL that other databases skip."""

    def database_forwards(self, app_label: str, schema_editor: Any, *states: Any) -> None:
        if schema_editor.connection.vendor == "postgresql":
            super().database_forwards(app_label, schema_editor, *states)

    def database_backwards(self, app_label: str, schema_editor: Any, *states: Any) -> None:
        if schema_editor.connection.vendor == "postgresql":
            super().database_backwards(app_label, schema_editor, *states)


class Migration(migrations.Migration):
    """The app's first migration."""

    initial = True
    operations = (
        migrations.CreateModel(
            name="OutboxRow",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("position", models.BigIntegerField()),
                ("namespace", models.TextField(blank=True)),
                ("timer_id", models.TextField()),
                ("kind", models.TextField()),
                ("request", models.BinaryField()),
                ("request_id", models.TextField()),
                ("error", models.TextField(blank=True, null=True)),
            ],
            options={
                "db_table": "timerd_outbox",
                "indexes": [
                    models.Index(
                        fields=["position", "id"],
                        name="timerd_outbox_pending",
                        condition=models.Q(error__isnull=True),
                    )
                ],
            },
        ),
        PostgresSQL([ENSURE_TRIGGER], [DROP_TRIGGER], hints={"model_name": "outboxrow"}),
    )
