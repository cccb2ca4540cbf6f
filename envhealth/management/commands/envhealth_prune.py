from datetime import timedelta
from typing import Any

from django.core.management import CommandError, CommandParser
from django.db.models import Max
from django.utils import timezone

from envhealth.conf import conf
from envhealth.management.base import EnvhealthCommand
from envhealth.models import Baseline, Incident, Notification
from envhealth.store import history

MAX_DAYS = 36_500


class Command(EnvhealthCommand):
    help = "Delete old read notices, revisions and closed incidents. Unread notices are kept."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--days", type=int, required=True, help="Keep this many days.")
        parser.add_argument(
            "--all-instances", action="store_true", help="Prune every instance, not only this one."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if not 0 <= options["days"] <= MAX_DAYS:
            raise CommandError(f"--days must be from 0 to {MAX_DAYS}, not {options['days']}.")
        cutoff = timezone.now() - timedelta(options["days"])
        whose: dict[str, object] = {} if options["all_instances"] else {"instance": conf.instance}
        old = whose | {"created_at__lt": cutoff}
        read = Notification.objects.filter(**old).exclude(read_at=None)
        # While any tick's notice stays, so does the newest, or an old one would be the last word.
        ticks = Notification.objects.filter(source_kind="system")
        staying = ticks.exclude(id__in=read.values("id")).values("instance")
        inboxes = ticks.filter(instance__in=staying).values("instance", "recipient_kind")
        newest = inboxes.annotate(last=Max("id"))
        notices, _ = read.exclude(id__in=list(newest.values_list("last", flat=True))).delete()
        baselines, _ = Baseline.objects.filter(**old).exclude(id__in=history.latest_ids()).delete()
        incidents, _ = Incident.objects.filter(**whose, ended_at__lt=cutoff).delete()
        if options["verbosity"]:
            self.say(
                f"Deleted read notices: {notices}. Deleted baseline rows: {baselines}. "
                f"Deleted incidents: {incidents}."
            )
