import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Baseline",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "instance",
                    models.CharField(
                        blank=True, default="", max_length=50, verbose_name="instance"
                    ),
                ),
                ("identity", models.CharField(editable=False, max_length=32, unique=True)),
                ("revision", models.PositiveBigIntegerField(verbose_name="revision")),
                ("markers", models.JSONField(verbose_name="markers")),
                ("changes", models.JSONField(blank=True, default=list, verbose_name="changes")),
                (
                    "source_ref",
                    models.TextField(blank=True, default="", verbose_name="source reference"),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
                (
                    "checked_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="last checked"
                    ),
                ),
            ],
            options={
                "verbose_name": "baseline",
                "verbose_name_plural": "baselines",
                "default_permissions": ["view", "change"],
                "indexes": [
                    models.Index(fields=["instance", "-id"], name="envhealth_baseline_latest")
                ],
            },
        ),
        migrations.CreateModel(
            name="Conversation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "instance",
                    models.CharField(
                        blank=True, default="", max_length=50, verbose_name="instance"
                    ),
                ),
                ("key", models.CharField(max_length=255)),
                ("kind", models.CharField(max_length=16)),
                ("opened_at", models.DateTimeField(null=True)),
                ("last_at", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": [],
                "indexes": [
                    models.Index(fields=["instance", "last_at"], name="envhealth_conversation_last")
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("instance", "key"), name="envhealth_conversation_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Notification",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "instance",
                    models.CharField(
                        blank=True, default="", max_length=50, verbose_name="instance"
                    ),
                ),
                (
                    "recipient_kind",
                    models.CharField(
                        choices=[("user", "User"), ("agent", "Agent")],
                        max_length=16,
                        verbose_name="recipient",
                    ),
                ),
                (
                    "recipient_id",
                    models.CharField(
                        blank=True, default="", max_length=50, verbose_name="recipient id"
                    ),
                ),
                ("title", models.CharField(max_length=500, verbose_name="title")),
                ("body", models.TextField(blank=True, verbose_name="body")),
                (
                    "severity",
                    models.CharField(
                        choices=[
                            ("critical", "Critical"),
                            ("warning", "Warning"),
                            ("info", "Info"),
                        ],
                        default="info",
                        max_length=16,
                        verbose_name="severity",
                    ),
                ),
                (
                    "severity_rank",
                    models.GeneratedField(
                        db_persist=True,
                        expression=models.Case(
                            models.When(severity="critical", then=2),
                            models.When(severity="warning", then=1),
                            default=0,
                        ),
                        output_field=models.SmallIntegerField(),
                    ),
                ),
                ("payload", models.JSONField(blank=True, default=dict, verbose_name="payload")),
                (
                    "source_kind",
                    models.CharField(
                        choices=[("system", "System"), ("host", "Host project")],
                        default="system",
                        max_length=16,
                        verbose_name="source",
                    ),
                ),
                (
                    "source_ref",
                    models.TextField(blank=True, default="", verbose_name="source reference"),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
                ("read_at", models.DateTimeField(blank=True, null=True, verbose_name="read at")),
            ],
            options={
                "verbose_name": "notification",
                "verbose_name_plural": "notifications",
                "default_permissions": ["view", "change"],
                "indexes": [
                    models.Index(
                        condition=models.Q(("read_at", None)),
                        fields=["instance", "recipient_kind", "-severity_rank", "-id"],
                        name="envhealth_notification_unread",
                    ),
                    models.Index(
                        fields=["-created_at", "-id"], name="envhealth_notification_newest"
                    ),
                    models.Index(fields=["instance", "-id"], name="envhealth_notification_inbox"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("source_ref", ""), _negated=True),
                        fields=("source_ref", "instance", "recipient_kind", "recipient_id"),
                        name="envhealth_notification_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "instance",
                    models.CharField(
                        blank=True, default="", max_length=50, verbose_name="instance"
                    ),
                ),
                ("day", models.DateField()),
                ("conversation", models.CharField(max_length=255)),
                ("section", models.CharField(max_length=255)),
                ("order", models.IntegerField()),
                ("text", models.TextField(null=True)),
            ],
            options={
                "default_permissions": [],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("instance", "day", "conversation", "section"),
                        name="envhealth_snapshot_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "instance",
                    models.CharField(
                        blank=True, default="", max_length=50, verbose_name="instance"
                    ),
                ),
                ("start", models.DateTimeField()),
                ("messages", models.PositiveBigIntegerField()),
            ],
            options={
                "default_permissions": [],
                "indexes": [
                    models.Index(fields=["instance", "start"], name="envhealth_tally_by_time")
                ],
            },
        ),
        migrations.CreateModel(
            name="DailyActivity",
            fields=[],
            options={
                "verbose_name": "user activity",
                "verbose_name_plural": "user activity",
                "proxy": True,
                "default_permissions": ["view"],
                "indexes": [],
                "constraints": [],
            },
            bases=("envhealth.tally",),
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "instance",
                    models.CharField(
                        blank=True, default="", max_length=50, verbose_name="instance"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("digest", models.UUIDField(null=True, unique=True)),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="envhealth.conversation",
                    ),
                ),
            ],
            options={
                "default_permissions": [],
                "indexes": [
                    models.Index(fields=["conversation", "at"], name="envhealth_message_by_thread"),
                    models.Index(fields=["instance", "at"], name="envhealth_message_by_time"),
                ],
            },
        ),
    ]
