import os

import django

from envhealth.infra.threads import spawn
from habitat_site import embedded


def start_habitat() -> None:
    """Set up Django, migrate the embedded database and register, as a server loads the site."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "habitat_site.settings")
    django.setup(set_prefix=False)
    # An ASGI server loads the site inside its event loop, where the ORM refuses to run.
    spawn("migrate", embedded.prepare).result()

    from envhealth.tick.register import register_this_process

    register_this_process("", stands_in=True)
