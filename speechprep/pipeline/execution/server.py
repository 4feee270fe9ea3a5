"""Prefect's server: the lab's if `PREFECT_API_URL` names one, or else a temporary one on loopback.

The temporary one is a thread of this process. It starts several times as fast as Prefect's own, cannot be orphaned,
and leaves the user's Prefect profile and database alone.
"""

import asyncio
import atexit
import logging
import os
import secrets
import shutil
import socket
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import prefect
import uvicorn
from filelock import FileLock, Timeout
from prefect.context import FlowRunContext, SettingsContext
from prefect.events.worker import EventsWorker
from prefect.settings import Profile, Settings

from speechprep.core.errors import SpeechprepError
from speechprep.io.models import cache_folder
from speechprep.pipeline.store import digest, write_atomically

LOOPBACK = "127.0.0.1"
HOME_PREFIX = "speechprep-prefect-"


@contextmanager
def prefect_server() -> Iterator[None]:
    """Flows that are called inside this block report to the server."""
    if FlowRunContext.get():
        yield
    elif os.environ.get("PREFECT_API_URL"):
        _check_lab_server()
        yield
    else:
        with _using(_temporary_server()):
            try:
                yield
            finally:
                _in_own_thread(lambda: EventsWorker.drain_all(at_exit=False))


def _check_lab_server() -> None:
    with prefect.get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise SpeechprepError(
                f"the Prefect server at {client.api_url} does not answer ({error}). "
                "Start it, or unset PREFECT_API_URL to use a temporary one."
            )


def _using(settings: Settings) -> SettingsContext:
    return SettingsContext(profile=Profile(name="speechprep"), settings=settings)


@cache
def _temporary_server() -> Settings:
    from prefect.server.api.server import create_app

    home = _temporary_home()
    logging.getLogger("EventsWorker").setLevel(logging.ERROR)  # It would warn that it is still busy at the end.
    for name in ("no_proxy", "NO_PROXY"):
        listed = os.environ.get(name) or os.environ.get(name.swapcase())
        os.environ[name] = ",".join(filter(None, (listed, LOOPBACK))) if listed != "*" else listed
    listener = socket.create_server((LOOPBACK, 0))
    settings = _settings(home, listener.getsockname()[1])
    with _using(settings):
        app = create_app(settings, ephemeral=True, webserver_only=True)

    async def with_settings(scope: Any, receive: Any, send: Any) -> None:
        with _using(settings):
            await app(scope, receive, send)

    _empty_database(home / "prefect.db", settings)
    # One flow needs none of the background services, and a native thread of theirs can crash Python as it exits.
    server = uvicorn.Server(uvicorn.Config(with_settings, log_config=None, log_level="critical", lifespan="off"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while not server.started:
        if not thread.is_alive():
            raise SpeechprepError("the temporary Prefect server did not start. Set PREFECT_API_URL to use another.")
        time.sleep(0.01)
    return settings


def _temporary_home() -> Path:
    """It is locked while this process lives, so a later run can tell and remove one that a killed run left."""
    for lock in Path(tempfile.gettempdir()).glob(f"{HOME_PREFIX}*/in-use"):
        with suppress(Timeout, OSError), FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent, ignore_errors=True)
    home = Path(tempfile.mkdtemp(prefix=HOME_PREFIX))
    # The lock gets its name only once it is held.
    held = FileLock(home / "starting").acquire()
    with suppress(OSError):  # Windows renames no open file
        (home / "starting").rename(home / "in-use")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    atexit.register(held.lock.release)
    return home


def _settings(home: Path, port: int) -> Settings:
    password = f"speechprep:{secrets.token_hex(16)}"  # keeps the machine's other users out
    values: dict[str, Any] = {
        "home": home,
        "api": {"url": f"http://{LOOPBACK}:{port}/api", "key": None, "auth_string": password},
        "logging": {"level": "CRITICAL", "to_api": {"enabled": False}},
        "server": {
            "analytics_enabled": False,
            "api": {"auth_string": password, "base_path": None},
            "database": {"connection_url": f"sqlite+aiosqlite:///{home / 'prefect.db'}"},
        },
    }
    return Settings(**values)


def _empty_database(database: Path, settings: Settings) -> None:
    """Building one takes Prefect seconds, so the first is kept, under its checksum."""
    from prefect.server.database import provide_database_interface

    def build() -> None:
        with _using(settings):
            asyncio.run(provide_database_interface().create_db())

    folder = cache_folder(f"prefect-{prefect.__version__}")
    if whole := [path for path in folder.glob("*.db") if digest(path.read_bytes()) == path.stem]:
        shutil.copyfile(whole[0], database)
        return
    _in_own_thread(build)
    with closing(sqlite3.connect(database)) as connection:
        empty = connection.serialize()
    write_atomically(folder / f"{digest(empty)}.db", empty)


def _in_own_thread(function: Callable[[], object]) -> None:
    """Inside a notebook's event loop, what needs a loop of its own would fail or not wait."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(function).result()
