"""Whether this process is a server's worker. The call stack tells; the imported modules do not."""

import os
import sys
import threading
import traceback

# What a worker runs, in the servers that start theirs with multiprocessing.
_SPAWNED = (
    "uvicorn._subprocess",
    "uvicorn.supervisors.",
    "hypercorn.asyncio.run",
    "hypercorn.trio.run",
    "granian.server",
)


def root_pid() -> int:
    """This process or, if it is a worker that its server may replace, that server."""
    if _runs("gunicorn.workers."):
        return os.getppid()
    if _runs("billiard.process") and _runs("billiard.pool"):  # Celery's pool
        return os.getppid()
    if os.environ.get("RUN_MAIN") == "true" and _runs("django.utils.autoreload"):
        return os.getppid()
    if _runs(*_SPAWNED):
        import multiprocessing

        if (parent := multiprocessing.parent_process()) and parent.pid:
            return parent.pid
    return os.getpid()


def is_gunicorn_master() -> bool:
    return _runs("gunicorn.") and not _runs("gunicorn.workers.")


def _runs(*modules: str) -> bool:
    """Whether this thread or the main one is inside any of these modules."""
    main = sys._current_frames().get(threading.main_thread().ident or 0)
    for top in filter(None, (sys._getframe(), main)):
        for frame, _ in traceback.walk_stack(top):
            module = str(frame.f_globals.get("__name__"))
            if module.startswith(modules):
                return True
            if module.endswith(".process") and frame.f_code.co_name == "_bootstrap":
                break  # a forked child began here, and the frames beyond are its parent's
    return False
