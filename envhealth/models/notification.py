from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from envhealth.infra import validate
from envhealth.models.base import InstanceRow


class Notification(InstanceRow):
    """One notice in one recipient's inbox."""

    class Recipient(models.TextChoices):
        USER = "user", _("User")
        AGENT = "agent", _("Agent")

    class Severity(models.TextChoices):
        CRITICAL = "critical", _("Critical")
        WARNING = "warning", _("Warning")
        INFO = "info", _("Info")

    class Source(models.TextChoices):
        SYSTEM = "system", _("System")
        HOST = "host", _("Host project")

    recipient_kind = models.CharField(_("recipient"), max_length=16, choices=Recipient)
    recipient_id = models.CharField(_("recipient id"), max_length=50, blank=True, default="")
    title = models.CharField(_("title"), max_length=validate.TITLE)
    body = models.TextField(_("body"), blank=True)
    severity = models.CharField(
        _("severity"), max_length=16, choices=Severity, default=Severity.INFO
    )
    severity_rank = models.GeneratedField(
        expression=models.Case(
            models.When(severity="critical", then=2),
            models.When(severity="warning", then=1),
            default=0,
        ),
        output_field=models.SmallIntegerField(),
        db_persist=True,
    )
    payload = models.JSONField(_("payload"), default=dict, blank=True)
    source_kind = models.CharField(
        _("source"), max_length=16, choices=Source, default=Source.SYSTEM
    )
    source_ref = models.TextField(_("source reference"), blank=True, default="")
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    read_at = models.DateTimeField(_("read at"), null=True, blank=True)

    class Meta:
        verbose_name = _("notification")
        verbose_name_plural = _("notifications")
        default_permissions = ["view", "change"]
        constraints = [
            models.UniqueConstraint(
                fields=["source_ref", "instance", "recipient_kind", "recipient_id"],
                condition=~models.Q(source_ref=""),
                name="envhealth_notification_once",
            )
        ]
        indexes = [
            models.Index(
                fields=["instance", "recipient_kind", "-severity_rank", "-id"],
                condition=models.Q(read_at=None),
                name="envhealth_notification_unread",
            ),
            models.Index(fields=["-created_at", "-id"], name="envhealth_notification_newest"),
            models.Index(fields=["instance", "-id"], name="envhealth_notification_inbox"),
            models.Index(
                fields=["instance", "-id"],
                condition=models.Q(source_kind="system"),
                name="envhealth_notification_ticks",
            ),
        ]

    def __str__(self) -> str:
        return self.title


class AgentNotification(Notification):
    """Gives the agent's notifications an address of its own in the admin."""

    class Meta:
        proxy = True
        verbose_name = _("agent's notification")
        verbose_name_plural = _("agent's notifications")
        default_permissions = []
