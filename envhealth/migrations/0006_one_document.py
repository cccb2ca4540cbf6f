import hashlib
import json
from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def store_waiting_messages(apps: Any, schema_editor: Any) -> None:
    waiting, conversations, messages = (
        apps.get_model("envhealth", name).objects.using(schema_editor.connection.alias)
        for name in ("WaitingMessage", "Conversation", "Message")
    )
    for row in waiting.order_by("id"):
        conversation, _ = conversations.get_or_create(
            instance=row.instance, key=row.conversation, defaults={"kind": row.kind}
        )
        name = f"{conversation.pk}:{row.message_id}"
        digest = row.message_id and hashlib.sha256(name.encode()).hexdigest()[:32]
        if conversation.kind == row.kind == "chat" and not (
            digest and messages.filter(digest=digest)
        ):
            messages.create(
                instance=row.instance, conversation=conversation, at=row.at, digest=digest
            )


def gather_states(apps: Any, schema_editor: Any) -> None:
    """Put each instance's fragments into a document of format 1, which any real copy outranks."""
    baselines, checkpoints, incidents, requests, states = (
        apps.get_model("envhealth", name).objects.using(schema_editor.connection.alias)
        for name in ("Baseline", "Checkpoint", "Incident", "PushRequest", "StoredState")
    )
    for last in baselines.values("instance").annotate(last=models.Max("id")):
        row = baselines.get(id=last["last"])
        own = {"instance": row.instance}
        checkpoint = checkpoints.filter(**own).values_list("data", flat=True).first() or {}
        pushes = checkpoint.get("pushes", {})
        for request in requests.filter(**own):
            sent_at = int(request.created_at.timestamp())
            id_ = hashlib.sha256(repr((request.pk, sent_at)).encode()).hexdigest()[:12]
            for digest in request.receipts.keys() & pushes.get("targets", {}).keys():
                pushes["targets"][digest].setdefault("sent", {})[id_] = sent_at
        closed = incidents.filter(**own).exclude(ended_at=None).order_by("-ended_at")[:30]
        latest = sorted(
            [*closed, *incidents.filter(**own, ended_at=None)], key=lambda i: i.started_at
        )
        document = {
            "format": 1,
            "sequence": 1,
            "markers": row.markers,
            "identity": row.identity,
            "revision": row.revision,
            "revision_identity": row.identity,
            "last_told": "",
            "incidents": [as_stored(incident) for incident in latest],
            "pushes": pushes,
            "observed": checkpoint.get("observed", {}),
            "last_tick": checkpoint.get("ticked_at") and {"at": checkpoint["ticked_at"]},
        }
        states.create(**own, document=json.dumps(document))


def as_stored(incident: Any) -> dict[str, Any]:
    same = ("key", "level", "value", "cause", "before", "occurrence", "quiet")
    return {name: getattr(incident, name) for name in same} | {
        "id": incident.identity,
        "started_at": int(incident.started_at.timestamp()),
        "ended_at": incident.ended_at and int(incident.ended_at.timestamp()),
        "recorded": True,
    }


class Migration(migrations.Migration):
    dependencies = [
        ("envhealth", "0005_incidents"),
    ]

    operations = [
        migrations.RemoveIndex(model_name="notification", name="envhealth_notification_urgent"),
        migrations.AddIndex(
            model_name="notification",
            index=models.Index(
                fields=["-severity_rank", "-id"],
                condition=models.Q(read_at=None, source_kind="host", recipient_kind="user"),
                name="envhealth_notification_hosts",
            ),
        ),
        migrations.CreateModel(
            name="StoredState",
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
                ("document", models.TextField()),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.AddField(
            model_name="message",
            name="unchecked_digest",
            field=models.UUIDField(null=True),
        ),
        migrations.AlterField(
            model_name="message",
            name="conversation",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                to="envhealth.conversation",
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("unchecked_digest__isnull", False)),
                fields=["unchecked_digest"],
                name="envhealth_message_unchecked",
            ),
        ),
        migrations.AddConstraint(
            model_name="storedstate",
            constraint=models.UniqueConstraint(fields=("instance",), name="envhealth_state_once"),
        ),
        migrations.AddField(
            model_name="incident",
            name="was_unstable",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.RunPython(store_waiting_messages, migrations.RunPython.noop),
        migrations.RunPython(gather_states, migrations.RunPython.noop),
        migrations.DeleteModel(name="DailyActivity"),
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
            bases=("envhealth.message",),
        ),
        migrations.DeleteModel(
            name="Checkpoint",
        ),
        migrations.DeleteModel(
            name="Tally",
        ),
        migrations.DeleteModel(
            name="WaitingMessage",
        ),
        migrations.RemoveIndex(
            model_name="conversation",
            name="envhealth_conversation_last",
        ),
        migrations.RemoveField(
            model_name="baseline",
            name="checked_at",
        ),
        migrations.RemoveField(
            model_name="conversation",
            name="last_at",
        ),
        migrations.RemoveField(
            model_name="conversation",
            name="opened_at",
        ),
        migrations.RemoveField(
            model_name="incident",
            name="before",
        ),
        migrations.RemoveField(
            model_name="incident",
            name="quiet",
        ),
        migrations.RemoveField(
            model_name="pushrequest",
            name="receipts",
        ),
    ]
