from envhealth.admin import activity, baselines, inboxes

__all__ = ["activity", "baselines", "inboxes"]
