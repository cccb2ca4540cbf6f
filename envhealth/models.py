"""envhealth's tables. Every row belongs to one instance."""

import secrets
from typing import ClassVar, Self, TypeVar

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.conf import conf
from envhealth.infra import validate

M = TypeVar("M", bound=models.Model)


class Manager(models.Manager[M]):
    """Uses the alias in the DATABASE setting, so that a host needs no database router."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().using(self._db or conf.database)

    def own(self) -> models.QuerySet[M]:
        """The rows of this instance."""
        return self.filter(instance=conf.instance)


class InstanceRow(models.Model):
    instance = models.CharField(_("instance"), max_length=50, blank=True, default="")

    objects: ClassVar[Manager[Self]] = Manager()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self._meta.object_name} {self.pk}"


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
            models.Index(
                fields=["-severity_rank", "-id"],
                condition=models.Q(read_at=None, source_kind="host", recipient_kind="user"),
                name="envhealth_notification_hosts",
            ),
        ]

    def __str__(self) -> str:
        return self.title


class AgentNotification(Notification):
    """A proxy that gives the agent's notifications their own page in the admin."""

    class Meta:
        proxy = True
        verbose_name = _("agent's notification")
        verbose_name_plural = _("agent's notifications")
        default_permissions = []


class Baseline(InstanceRow):
    """One revision of a baseline.

    `source_ref` has one line for each notice that reports it.
    """

    identity = models.CharField(max_length=32, unique=True, editable=False)
    revision = models.PositiveBigIntegerField(_("revision"))
    markers = models.JSONField(_("markers"))
    changes = models.JSONField(_("changes"), default=list, blank=True)
    source_ref = models.TextField(_("source reference"), blank=True, default="")
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("baseline")
        verbose_name_plural = _("baselines")
        default_permissions = ["view", "change"]
        indexes = [models.Index(fields=["instance", "-id"], name="envhealth_baseline_latest")]

    def __str__(self) -> str:
        return gettext("Revision %(number)d") % {"number": self.revision}


class Incident(InstanceRow):
    """A period of trouble with one marker. `level` and `value` are the worst that it reached."""

    class Level(models.TextChoices):
        CRITICAL = "critical", _("Critical")
        WARNING = "warning", _("Warning")

    key = models.CharField(_("marker"), max_length=validate.KEY)
    level = models.CharField(_("level"), max_length=16, choices=Level)
    value = models.JSONField(_("worst value"), default=str)
    cause = models.TextField(_("cause"), blank=True, default="")
    started_at = models.DateTimeField(_("started"))
    ended_at = models.DateTimeField(_("ended"), null=True, blank=True)
    identity = models.CharField(max_length=64, default=secrets.token_hex, editable=False)
    was_unstable = models.BooleanField(default=False, editable=False)
    occurrence = models.PositiveIntegerField(default=1, editable=False)
    # See `store.incidents.Facts`. The default lets the previous release go on writing rows.
    facts = models.JSONField(default=dict, db_default={}, editable=False)

    class Meta:
        verbose_name = _("incident")
        verbose_name_plural = _("incidents")
        default_permissions = ["view"]
        constraints = [
            models.UniqueConstraint(fields=["identity", "instance"], name="envhealth_incident_once")
        ]
        indexes = [
            models.Index(fields=["-ended_at", "-id"], name="envhealth_incident_by_end"),
            models.Index(fields=["instance", "-started_at"], name="envhealth_incident_by_start"),
            models.Index(fields=["key", "-started_at"], name="envhealth_incident_by_marker"),
        ]

    def __str__(self) -> str:
        return gettext("Incident %(number)s") % {"number": self.pk}


class StoredState(InstanceRow):
    """One row for each instance, with the same JSON document as Redis and HOME have."""

    document = models.TextField()

    class Meta:
        default_permissions = []
        constraints = [models.UniqueConstraint(fields=["instance"], name="envhealth_state_once")]


class PushRequest(InstanceRow):
    """A notice from `notify(push=True)`. A tick deletes it once every target has it."""

    title = models.CharField(max_length=validate.TITLE)
    body = models.TextField()
    severity = models.CharField(max_length=16)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = []


class Snapshot(InstanceRow):
    """One section of one conversation's prompt, frozen from one 02:00 to the next."""

    day = models.DateField()
    conversation = models.CharField(max_length=validate.KEY)
    section = models.CharField(max_length=validate.KEY)
    order = models.IntegerField()
    # NULL until the section can be built. Empty text is a finished section with no content.
    text = models.TextField(null=True)  # noqa: DJ001
    # The values and ranges in the baseline section's text. NULL for other sections.
    facts = models.JSONField(null=True)

    class Meta:
        default_permissions = []
        constraints = [
            models.UniqueConstraint(
                fields=["instance", "day", "conversation", "section"],
                name="envhealth_snapshot_once",
            )
        ]


class Conversation(InstanceRow):
    """The kind that a conversation was first recorded with."""

    key = models.CharField(max_length=validate.KEY)
    kind = models.CharField(max_length=16)

    class Meta:
        default_permissions = []
        constraints = [
            models.UniqueConstraint(fields=["instance", "key"], name="envhealth_conversation_once")
        ]


class Message(InstanceRow):
    """The time of one user message. `digest` is a hash of its conversation and the host's id."""

    conversation = models.ForeignKey(
        Conversation, models.CASCADE, db_index=False, db_constraint=False
    )
    at = models.DateTimeField()
    digest = models.UUIDField(null=True, unique=True)
    # Set in its place if another transaction was in the way. See `activity.tables`.
    unchecked_digest = models.UUIDField(null=True)

    class Meta:
        default_permissions = []
        indexes = [
            models.Index(fields=["conversation", "at"], name="envhealth_message_by_thread"),
            models.Index(fields=["instance", "at"], name="envhealth_message_by_time"),
            models.Index(
                fields=["unchecked_digest"],
                condition=models.Q(unchecked_digest__isnull=False),
                name="envhealth_message_unchecked",
            ),
        ]


class DailyActivity(Message):
    """A proxy that gives the admin's activity page its URL and its permission."""

    class Meta:
        proxy = True
        verbose_name = _("user activity")
        verbose_name_plural = _("user activity")
        default_permissions = ["view"]
