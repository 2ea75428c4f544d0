"""Running the workers."""

import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from ipaddress import ip_address
from multiprocessing import get_context, parent_process
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import uvicorn
from uvicorn.supervisors import Multiprocess

from divrec.errors import DivrecError
from divrec.monitoring import logs
from divrec.monitoring.folder import FOLDER_VARIABLE, WORKER_BYTES, open_metrics
from divrec.settings import Settings
from divrec.storage.server_folder import server_folder
from divrec.threads import single_threaded

if TYPE_CHECKING:
    from fastapi import FastAPI

# From SIGTERM to the end of the process. Requests in flight get all but the last two.
GRACE_SECONDS = 25
EXIT_SECONDS = 1
# Longer than load balancers keep an idle connection, so that they never reuse one that is closing.
KEEP_ALIVE_SECONDS = 75
# A worker that ignores the supervisor for this long is replaced. One that dies as it is asked waits as long.
SILENT_WORKER_SECONDS = 15
# Compiled loops release the interpreter lock, and a busy background thread keeps it this long each time.
SWITCH_SECONDS = 0.0005

log = logging.getLogger(__name__)


def run(settings: Settings, host: str, port: int, workers: int) -> None:
    """Serve until SIGTERM or SIGINT."""
    single_threaded()
    # Metrics take longer to keep in files, so only workers that must share them set this.
    os.environ.pop(FOLDER_VARIABLE, None)
    # uvicorn takes these signals while it serves, and repeats them once it has shut down.
    signal.signal(signal.SIGTERM, _exit)
    signal.signal(signal.SIGINT, _exit)
    room = (workers + 1) * WORKER_BYTES
    with _bind(settings, host, port) as listener, server_folder(settings.home, room) as folder:
        config = uvicorn.Config(
            partial(_patient_worker if workers > 1 else _worker, settings, folder),
            factory=True,
            workers=workers,
            http="divrec.api.protocol:Protocol",
            ws="none",
            interface="asgi3",
            lifespan="on",
            log_config=logs.CONFIG,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=GRACE_SECONDS - 2,
            timeout_worker_healthcheck=SILENT_WORKER_SECONDS,
        )
        if workers > 1:
            _rehearse(settings, folder)
        else:
            config.load()
        address, port = listener.getsockname()[:2]
        log.info("listening on http://%s:%d", f"[{address}]" if ":" in address else address, port)
        if workers > 1:
            Multiprocess(config, [listener]).run()
        else:
            uvicorn.Server(config).run([listener])


def _exit(*_: object) -> NoReturn:
    """Tidy up and leave. Python would wait for ever for a thread that a frozen database holds."""
    timer = threading.Timer(EXIT_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()
    sys.exit(0)


def _bind(settings: Settings, host: str, port: int) -> socket.socket:
    """It does not listen yet, so nothing connects before a worker is ready."""
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, kind, protocol, _, address = min(found)
        if not (ip_address(address[0]).is_loopback or settings.api_key or settings.allow_no_keys):
            raise DivrecError(
                f"anyone who can reach {host} could read and change the data:"
                " set DIVREC_API_KEY, or pass --allow-no-keys"
            )
        with socket.socket(family, kind, protocol) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
            return listener.dup()
    except OSError as error:
        raise DivrecError(f"cannot listen on {host}:{port}: {error.strerror}") from error


def _worker(settings: Settings, folder: Path) -> "FastAPI":
    # Imported only now, after the thread limits and the metrics' folder are set, and never in a supervisor.
    from divrec.api.app import create_app
    from divrec.storage.registry import Registry

    sys.setswitchinterval(SWITCH_SECONDS)
    app = create_app(settings, Registry(settings, folder))
    gc.freeze()
    return app


def _rehearse(settings: Settings, folder: Path) -> None:
    """Start a worker's state once in a passing process, so that a mistake gives one line and an exit.
    It also compiles the loops and copies the model once for all."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        process.submit(_check, settings, folder).result()


def _check(settings: Settings, folder: Path) -> None:
    _stop_with_supervisor()
    from divrec.serving.service import Service
    from divrec.storage.registry import Registry

    logging.disable()
    with Registry(settings, folder) as registry:
        Service(settings, registry)


def _patient_worker(settings: Settings, folder: Path) -> "FastAPI":
    """A replacement that starts during an outage waits: by failing it would stop the healthy workers."""
    graceful = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _stop_with_supervisor()
    while True:
        try:
            open_metrics(folder)
            app = _worker(settings, folder)
        except DivrecError as error:
            log.error("this worker cannot start yet: %s", error)
            time.sleep(1)
        else:
            signal.signal(signal.SIGTERM, graceful)
            return app


def _stop_with_supervisor() -> None:
    """An orphan would keep the port from the next server."""

    def watch() -> None:
        if supervisor := parent_process():
            supervisor.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
