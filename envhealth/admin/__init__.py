from envhealth.admin import activity, baselines, incidents, notifications

__all__ = ["activity", "baselines", "incidents", "notifications"]
