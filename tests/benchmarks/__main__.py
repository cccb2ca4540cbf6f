"""`make bench`: start PostgreSQL and Redis, load the data, and print the ratios."""

import os
import platform
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import django

from tests.support.servers import Postgres, Redis


def main():
    with ExitStack() as stack:
        # Without a password exchange, connecting is cheap and hides less of the work around it.
        postgres, redis = Postgres(auth="trust"), Redis()
        for server in (postgres, redis):
            stack.callback(server.destroy)
            server.start()
        for name in list(os.environ):
            if name.startswith(("FREEANIMA_", "ENVHEALTH_")):
                del os.environ[name]
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        habitat = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        (home / "habitat.pid").write_text(str(habitat.pid))
        os.environ.update(
            ENVHEALTH_PIDFILE=str(home / "habitat.pid"),
            ENVHEALTH_VERSION="1",
            DJANGO_SETTINGS_MODULE="tests.benchmarks.settings",
            FREEANIMA_HOME=str(home),
            DATABASE_URL=postgres.url(),
            REDIS_URL=redis.url(),
        )
        django.setup()

        from tests.benchmarks import data, work

        data.create_databases(postgres)
        versions = f"Python {platform.python_version()}, Django {django.__version__}"
        print(f"{versions}, {os.cpu_count()} cores. Medians of runs taken in turns.\n")
        print("| Work | envhealth | Against | Ratio | Target |\n|---|---|---|---|---|")
        for benchmark in work.ALL:
            if not sys.argv[1:] or benchmark.__name__ in sys.argv[1:]:
                for row in benchmark():
                    print(row, flush=True)


main()
