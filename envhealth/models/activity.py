from django.db import models
from django.utils.translation import gettext_lazy as _

from envhealth.infra import validate
from envhealth.models.base import InstanceRow


class Conversation(InstanceRow):
    """`opened_at` and `last_at` span its user messages. They stay NULL if it counts nowhere."""

    key = models.CharField(max_length=validate.KEY)
    kind = models.CharField(max_length=16)
    opened_at = models.DateTimeField(null=True)
    last_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = []
        constraints = [
            models.UniqueConstraint(fields=["instance", "key"], name="envhealth_conversation_once")
        ]
        indexes = [models.Index(fields=["instance", "last_at"], name="envhealth_conversation_last")]

    def __str__(self) -> str:
        return self.key


class Message(InstanceRow):
    """That a user wrote, and when. `digest` stands for the conversation and the host's id."""

    conversation = models.ForeignKey(Conversation, models.CASCADE, db_index=False)
    at = models.DateTimeField()
    digest = models.UUIDField(null=True, unique=True)

    class Meta:
        default_permissions = []
        indexes = [
            models.Index(fields=["conversation", "at"], name="envhealth_message_by_thread"),
            models.Index(fields=["instance", "at"], name="envhealth_message_by_time"),
        ]

    def __str__(self) -> str:
        return f"Message at {self.at}"


class WaitingMessage(InstanceRow):
    """A message whose conversation another transaction held. It is stored before the next count."""

    conversation = models.CharField(max_length=validate.KEY)
    role = models.CharField(max_length=16)
    at = models.DateTimeField()
    kind = models.CharField(max_length=16)
    message_id = models.CharField(max_length=validate.KEY, null=True)  # noqa: DJ001

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"Message at {self.at}"


class Tally(InstanceRow):
    """User messages in a quarter of an hour. Every zone's midnight falls between two quarters.

    A quarter may have several rows, so that no writer waits for another's transaction.
    """

    start = models.DateTimeField()
    messages = models.PositiveBigIntegerField()

    class Meta:
        default_permissions = []
        indexes = [models.Index(fields=["instance", "start"], name="envhealth_tally_by_time")]

    def __str__(self) -> str:
        return f"{self.messages} from {self.start}"


class DailyActivity(Tally):
    """Gives the admin's list of days its address and its permission. The days are computed."""

    class Meta:
        proxy = True
        verbose_name = _("user activity")
        verbose_name_plural = _("user activity")
        default_permissions = ["view"]
