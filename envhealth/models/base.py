from typing import ClassVar, Self, TypeVar

from django.db import models
from django.utils.translation import gettext_lazy as _

from envhealth.conf import conf

M = TypeVar("M", bound=models.Model)


class Manager(models.Manager[M]):
    """Follows the DATABASE setting, so that a host needs no router."""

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
