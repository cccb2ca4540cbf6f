"""Take the facts out of stored causes, and give each stored step its event and its incident."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from django.db import migrations

from envhealth import format_2

Periods = dict[tuple[str, str], list[format_2.Period]]  # by instance and marker


def convert(apps: Any, editor: Any) -> None:
    incidents = apps.get_model("envhealth", "Incident").objects.using(editor.connection.alias)
    notices = apps.get_model("envhealth", "Notification").objects.using(editor.connection.alias)
    periods: Periods = defaultdict(list)
    for row in list(incidents.order_by("started_at", "id")):
        ended_at = row.ended_at and row.ended_at.timestamp()
        period = format_2.Period(row.identity, row.started_at.timestamp(), ended_at)
        periods[row.instance, row.key].append(period)
        facts = {
            "missing": format_2.missing(row.key, row.value, row.cause),
            "is_pause": row.key == "envhealth.ticks",
            "is_approximate": format_2.is_approximate(row.key),
        }
        incidents.filter(pk=row.pk).update(
            cause=format_2.lasting_cause(row.key, row.value, row.cause),
            facts={name: value for name, value in facts.items() if value},
        )
    for row in notices.filter(source_kind="system").only("instance", "payload").iterator():
        # A host may have stored anything in the field. What is not a tick's payload is left alone.
        with suppress(AttributeError, KeyError, TypeError):
            for change in row.payload["changes"]:
                own = periods[row.instance, change["key"]]
                change["steps"] = [format_2.step(change["key"], s, own) for s in change["steps"]]
            notices.filter(pk=row.pk).update(payload=row.payload)


class Migration(migrations.Migration):
    dependencies = [("envhealth", "0007_incident_facts")]

    operations = [migrations.RunPython(convert, migrations.RunPython.noop, elidable=True)]
