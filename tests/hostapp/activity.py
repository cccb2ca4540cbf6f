from envhealth.api import ActivitySource
from tests.hostapp.models import Line

source = ActivitySource(
    messages=Line.objects.filter(author="human").exclude(thread__purpose__in=["debug", "cron"]),
    conversation="thread",
    at="sent",
)
