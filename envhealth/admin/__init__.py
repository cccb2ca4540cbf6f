from envhealth.admin import activity, baselines, notifications

__all__ = ["activity", "baselines", "notifications"]
