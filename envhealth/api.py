"""The public interface.

The only other public modules are `envhealth.models`, `envhealth.testing` and `envhealth.urls`.
"""

from asgiref.sync import sync_to_async

from envhealth.activity.panel import user_activity
from envhealth.activity.record import record_message, record_messages
from envhealth.activity.source import ActivitySource
from envhealth.agent.context import notification_context
from envhealth.agent.prompt import env_health_baseline, system_prompt, user_activity_stats
from envhealth.agent.tools import agent_tools
from envhealth.core.bands import Bands
from envhealth.core.marker import Marker
from envhealth.core.observation import Reading
from envhealth.markers.calls.tracking import track
from envhealth.markers.mcp import report_mcp
from envhealth.markers.registry import builtin_marker
from envhealth.signals import environment_changed
from envhealth.store.inbox import list_notifications, mark_read, notify
from envhealth.store.incidents import list_incidents
from envhealth.store.report import environment_status
from envhealth.store.silences import end_silence, silence
from envhealth.tick.register import register_habitat
from envhealth.tick.run import run_tick

__all__ = [
    "ActivitySource",
    "Bands",
    "Marker",
    "Reading",
    "aenv_health_baseline",
    "agent_tools",
    "alist_incidents",
    "alist_notifications",
    "amark_read",
    "anotification_context",
    "anotify",
    "arecord_message",
    "arecord_messages",
    "asystem_prompt",
    "auser_activity",
    "auser_activity_stats",
    "builtin_marker",
    "end_silence",
    "env_health_baseline",
    "environment_changed",
    "environment_status",
    "list_incidents",
    "list_notifications",
    "mark_read",
    "notification_context",
    "notify",
    "record_message",
    "record_messages",
    "register_habitat",
    "report_mcp",
    "run_tick",
    "silence",
    "system_prompt",
    "track",
    "user_activity",
    "user_activity_stats",
]

aenv_health_baseline = sync_to_async(env_health_baseline)
alist_incidents = sync_to_async(list_incidents)
alist_notifications = sync_to_async(list_notifications)
amark_read = sync_to_async(mark_read)
anotification_context = sync_to_async(notification_context)
anotify = sync_to_async(notify)
arecord_message = sync_to_async(record_message)
arecord_messages = sync_to_async(record_messages)
asystem_prompt = sync_to_async(system_prompt)
auser_activity = sync_to_async(user_activity)
auser_activity_stats = sync_to_async(user_activity_stats)
