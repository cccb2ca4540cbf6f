import os
import threading

import django

from habitat_site import embedded


def start_habitat() -> None:
    """What the site does once, as a server loads it."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "habitat_site.settings")
    django.setup(set_prefix=False)
    # An ASGI server loads the site inside its event loop, where the ORM refuses to run.
    migration = threading.Thread(target=embedded.prepare)
    migration.start()
    migration.join()

    from envhealth.api import register_habitat

    register_habitat()
