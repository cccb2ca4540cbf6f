from django import template

from envhealth import api
from envhealth.agent.snapshots import ConversationKey

register = template.Library()

register.simple_tag(api.system_prompt)
register.simple_tag(api.env_health_baseline)
register.simple_tag(api.user_activity_stats)


@register.simple_tag
def notification_context(conversation: ConversationKey = None, *, public: bool = False) -> str:
    return api.notification_context(conversation, public=public).text
