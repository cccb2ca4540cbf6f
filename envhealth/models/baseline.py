from django.db import models
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.models.base import InstanceRow


class Baseline(InstanceRow):
    """One revision of a baseline, for people to browse, and for a tick that finds no copy."""

    identity = models.CharField(max_length=32, unique=True, editable=False)
    revision = models.PositiveBigIntegerField(_("revision"))
    markers = models.JSONField(_("markers"))
    changes = models.JSONField(_("changes"), default=list, blank=True)
    source_ref = models.TextField(_("source reference"), blank=True, default="")
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    checked_at = models.DateTimeField(_("last checked"), default=timezone.now)

    class Meta:
        verbose_name = _("baseline")
        verbose_name_plural = _("baselines")
        default_permissions = ["view", "change"]
        indexes = [models.Index(fields=["instance", "-id"], name="envhealth_baseline_latest")]

    def __str__(self) -> str:
        return gettext("Revision %(number)d") % {"number": self.revision}
