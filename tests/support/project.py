"""A user's own project: `startproject`, and then the README's steps."""

import sys

from tests.support.docs import example
from tests.support.site import Site

STEPS = {"settings": "INSTALLED_APPS", "wsgi": "register_habitat"}


class Project(Site):
    def __init__(self, home, name, settings=""):
        (folder := home.parent / name).mkdir()
        super().__init__(home, [sys.executable, "manage.py"], folder)
        self.name = name
        self.execute([sys.executable, "-m", "django", "startproject", name, "."])
        for module, word in STEPS.items():
            self.add(module, example("README.md", word))
        self.add("settings", settings)

    def add(self, module, text):
        with (self.cwd / self.name / f"{module}.py").open("a") as file:
            file.write(f"{text}\n")

    def python(self, source):
        return self.run("shell", "-v0", "-c", f"from envhealth import api\n{source}").stdout


def on_servers(redis, webhook):
    """Settings for a project that has Redis, pushes and a heartbeat."""
    cache = {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": redis.url()}
    beat = f"http://127.0.0.1:{webhook.server_port}/beat"
    own = {"NOTIFY_URLS": [webhook.url], "HEARTBEAT_URL": beat}
    return f"CACHES = {{'default': {cache}}}\nENVHEALTH = {own}"
