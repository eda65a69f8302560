"""The web process: Django under granian."""

import contextlib
import multiprocessing
import resource
from collections.abc import Callable
from typing import Any

from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from core.supervisor import exit_after

# Each holds a database connection.
THREADS = 16
# granian counts idle keep-alive connections against this, and every live agent keeps one or two.
CONNECTIONS = 8192


def serve(ip: str, port: int) -> None:
    _allow_open_files(2 * CONNECTIONS)
    server = Granian(
        "core.wsgi",
        address=ip,
        port=port,
        interface=Interfaces.WSGI,
        http=HTTPModes.http1,
        websockets=False,
        blocking_threads=THREADS,
        blocking_threads_idle_timeout=600,
        backpressure=CONNECTIONS,
        workers_kill_timeout=3,
        log_level=LogLevels.error,
        log_dictconfig={"loggers": {"_granian": {"handlers": [], "propagate": True}}},
    )
    # granian's own loader would put the working directory on sys.path.
    server.serve(target_loader=_load_in_worker, wrap_loader=False)


def _load_in_worker() -> Callable[..., Any]:
    if parent := multiprocessing.parent_process():
        exit_after(parent.join)
    # Where workers are spawned rather than forked, Django is not set up until the first of these imports.
    from core.wsgi import application  # isort: skip
    from core.uptime import start_api_pulse

    from django.db import connection  # isort: skip
    from django.urls import get_resolver

    # Import every view now, so that the first agent after a restart does not wait for it.
    get_resolver().url_patterns  # noqa: B018
    start_api_pulse()
    connection.close()
    return application


def _allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
