"""`make messages`: bring the Chinese catalogue up to date with the code, and compile it."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import polib

ROOT = Path(__file__).parents[1]
CATALOGUE = Path("envhealth/locale/zh_Hans/LC_MESSAGES/django.po")


def extract():
    """The catalogue as makemessages would leave it. It serves the site's templates too."""
    with tempfile.TemporaryDirectory() as folder:
        app = Path(folder, "envhealth")
        shutil.copytree(ROOT / "envhealth", app)
        shutil.copytree(ROOT / "templates", app / "site_templates")
        options = ["--locale=zh_Hans", "--no-location", "--no-obsolete", "--no-wrap"]
        environment = {k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"}
        # -P keeps the app's own modules from hiding the standard library's.
        command = [sys.executable, "-P", "-m", "django", "makemessages", *options]
        subprocess.run(command, cwd=app, env=environment, check=True, capture_output=True)
        catalogue = polib.pofile(str(Path(folder) / CATALOGUE), wrapwidth=0)
    catalogue.metadata.pop("POT-Creation-Date", None)
    return catalogue


if __name__ == "__main__":
    updated = extract()
    updated.save(str(ROOT / CATALOGUE))
    updated.save_as_mofile(str(ROOT / CATALOGUE.with_suffix(".mo")))
    for entry in updated:
        if not entry.translated():
            print(f"To translate: {entry.msgid}")
