from django.apps import AppConfig
from django.core import checks
from django.utils.translation import gettext_lazy as _

from envhealth.checks import check_settings
from envhealth.conf import sandbox


class EnvhealthConfig(AppConfig):
    name = "envhealth"
    verbose_name = _("Environment health")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        checks.register(check_settings, "envhealth")
        sandbox.pass_on()  # a test may start a process before it has used envhealth itself
