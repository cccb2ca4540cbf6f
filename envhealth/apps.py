from django.apps import AppConfig
from django.core import checks
from django.utils.translation import gettext_lazy as _

from envhealth.checks import check_settings


class EnvhealthConfig(AppConfig):
    name = "envhealth"
    verbose_name = _("Environment health")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        checks.register(check_settings, "envhealth")
