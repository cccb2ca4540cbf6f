"""A wrong value for each setting."""

WRONG = {
    "HOME": 5,
    "DEV": "maybe",
    "CACHE": "default",
    "DATABASE": "nowhere",
    "VERSION": 1.0,
    "TIME_ZONE": "Mars/Olympus",
    "LANGUAGE": "fr",
    "INSTANCE": "../up",
    "PIDFILE": 12,
    "TIMEOUT": 0,
    "NOTIFY_URLS": [b"json://127.0.0.1/s3cret"],
    "HEARTBEAT_URL": "ftp://127.0.0.1/s3cret",
    "REMIND_AFTER": "daily",
    "DISKS": {"media": "relative/path"},
    "JOBS": {"backup": "at three"},
    "IGNORE": 5,
    "API_TOKEN": "has s3cret spaces",
    "MARKERS": ["no.such.marker"],
    "SECTIONS": [("id", "first", print)],
    "ACTIVITY_SOURCE": "os.path",
}
