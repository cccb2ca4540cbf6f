from envhealth.models.activity import Conversation, DailyActivity, Message, Tally, WaitingMessage
from envhealth.models.baseline import Baseline
from envhealth.models.notification import AgentNotification, Notification
from envhealth.models.snapshot import Snapshot

__all__ = [
    "AgentNotification",
    "Baseline",
    "Conversation",
    "DailyActivity",
    "Message",
    "Notification",
    "Snapshot",
    "Tally",
    "WaitingMessage",
]
