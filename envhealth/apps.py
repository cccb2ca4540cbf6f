from django.apps import AppConfig
from django.core import checks
from django.core.signals import request_started
from django.utils.translation import gettext_lazy as _

from envhealth.checks import check_settings
from envhealth.http import charset


class EnvhealthConfig(AppConfig):
    name = "envhealth"
    verbose_name = _("Environment health")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        checks.register(check_settings, "envhealth")
        request_started.connect(charset.drop_if_unusable)
