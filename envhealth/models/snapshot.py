from django.db import models

from envhealth.infra import validate
from envhealth.models.base import InstanceRow


class Snapshot(InstanceRow):
    """One section of one conversation's prompt, frozen from one 02:00 to the next."""

    day = models.DateField()
    conversation = models.CharField(max_length=validate.KEY)
    section = models.CharField(max_length=validate.KEY)
    order = models.IntegerField()
    # NULL until the section can be built; empty text is a section that has nothing to say.
    text = models.TextField(null=True)  # noqa: DJ001
    # The values and ranges that the baseline's text gives. NULL for other sections, and old rows.
    facts = models.JSONField(null=True)

    class Meta:
        default_permissions = []
        constraints = [
            models.UniqueConstraint(
                fields=["instance", "day", "conversation", "section"],
                name="envhealth_snapshot_once",
            )
        ]

    def __str__(self) -> str:
        return f"{self.section} of {self.conversation}"
