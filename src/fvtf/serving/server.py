"""Start the server: take the port, then load and warm the model, in this process or in each of several workers."""

import gc
import ipaddress
import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_int64
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from fvtf import process
from fvtf.console import collected_notes, say
from fvtf.data.query import Query
from fvtf.data.schema import SIDES
from fvtf.errors import ConfigError, FolderError
from fvtf.pipeline.api import Recommender, load
from fvtf.serving.app import create_app
from fvtf.serving.guard import Access, as_origin
from fvtf.serving.monitoring import SHARED_FOLDER
from fvtf.serving.receiving import BoundedHead

UVICORN: dict[str, Any] = {
    "http": BoundedHead,
    "ws": "none",
    "log_config": None,
    "access_log": False,
    "proxy_headers": False,
    "timeout_graceful_shutdown": 30,
    "timeout_worker_healthcheck": 30,  # a new worker is silent while it imports the libraries
    "timeout_notify": 1,
}


def serve(
    path: str | Path,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    token: str | None = None,
    read_token: str | None = None,
    allow_origin: str | Sequence[str] = (),
    workers: int = 1,
    device: str = "auto",
) -> None:
    """Serve a model folder until interrupted. Any address but loopback needs a token. Port 0 takes a free one.

    `read_token` allows only lists, and may stand in a web page of the sites in `allow_origin`. Several `workers` are
    processes that import the main module anew, so call this under `if __name__ == "__main__":`.
    """
    if not (isinstance(workers, int) and workers >= 1):
        raise ConfigError(f"workers must be a whole number from 1 up, not {workers!r}.")
    origins = [allow_origin] if isinstance(allow_origin, str) else allow_origin
    access = Access(host, token or "", read_token or "", tuple(map(as_origin, origins)))
    with _bind(host, port, bool(token)) as listener:
        if workers == 1:
            app = _warm_app(load(path, device=device, live=True), access)
        else:
            load(path, device=device)  # a folder that cannot be served is refused once, and not by each worker
        with _explained(host, port):
            listener.listen(2048)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        ready = partial(say, f"Serving {path} at {url} (the calls are at /docs). Ctrl-C stops it.")
        if workers == 1:
            ready()
            uvicorn.Server(uvicorn.Config(app, **UVICORN)).run([listener])
        else:
            stamp = multiprocessing.RawValue(c_int64)
            _supervise(partial(_worker, path, device, access, stamp, process.is_ours), workers, listener, ready)


def _bind(host: str, port: int, has_token: bool) -> socket.socket:
    if not 0 <= port <= 65535:
        raise ConfigError(f"There is no port {port}. Give --port a number up to 65535.")
    with _explained(host, port):
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        if not has_token and not ipaddress.ip_address(address[0]).is_loopback:
            raise ConfigError(
                f"Other machines can reach {host}, so the server needs a token. Set FVTF_TOKEN to a long random "
                "string, or leave out --host."
            )
        listener = socket.socket(family, kind, protocol)
        try:
            # On Windows, SO_REUSEADDR would let a second server take the same port.
            listener.setsockopt(socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1)
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    return listener


@contextmanager
def _explained(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "not a host name"
        raise ConfigError(f"Cannot listen on {host}, port {port}: {cause}. Give another --port or --host.") from None


def _warm_app(model: Recommender, access: Access, stamp: c_int64 | None = None) -> ASGIApp:
    app = create_app(model, access, stamp)
    with collected_notes():
        _warm_up(model)
    if process.is_ours:
        if torch := sys.modules.get("torch"):  # its idle threads spin, and the event loop needs a core
            torch.set_num_threads(max(torch.get_num_threads() - 1, 1))
        gc.set_threshold(2000)  # many short collections, since requests would wait for a long one
        gc.freeze()  # and a full one would walk all the libraries' objects
    return app


def _warm_up(model: Recommender) -> None:
    """Compile the kernels and build the indexes, which the first callers would otherwise wait for."""
    users, items = (model.browse.search(side, limit=1)[f"{side}s"] for side in SIDES)
    if not items:
        return
    user, item = users[0]["user"] if users else None, items[0]["item"]
    model.recommend_each([Query(users=user, liked=[item]), Query(users=user, candidates=[item], by="score")])
    model.predict([{"user": user, "item": item}])
    model.explain(user, item)
    model.similar(item)


def _supervise(factory: Callable[[], ASGIApp], workers: int, listener: socket.socket, ready: Callable) -> None:
    """Uvicorn starts the workers, replaces any that die or hang, and ends them all on a signal."""
    config = uvicorn.Config(factory, factory=True, workers=workers, callback_notify=_end_if_orphaned, **UVICORN)

    class Supervisor(Multiprocess):
        def init_processes(self) -> None:
            super().init_processes()
            for worker in self.processes:
                while not worker.wait_until_ready(1):
                    self.handle_signals()
                    if self.should_exit.is_set():
                        return
                    if worker.exitcode is not None:
                        self.terminate_all()
                        raise ConfigError(f"A worker ended with status {worker.exitcode} as it started.")
            ready()

    share = max(min(process.cores() // workers, process.threads()), 1)
    threads = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), str(share))
    with TemporaryDirectory(prefix="fvtf-metrics-") as folder, _inherited({SHARED_FOLDER: folder, **threads}):
        Supervisor(config, [listener]).run()


@contextmanager
def _inherited(variables: dict[str, str]) -> Iterator[None]:
    """Set what workers read as they import. Afterwards the environment and the signals' handlers are as before."""
    environment, handlers = dict(os.environ), {each: signal.getsignal(each) for each in signal.valid_signals()}
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(environment)
        for number, handler in handlers.items():
            if signal.getsignal(number) != handler:
                signal.signal(number, handler)


def _worker(path: str | Path, device: str, access: Access, stamp: c_int64, is_ours: bool) -> ASGIApp:
    if is_ours:
        process.take_over()
    try:
        return _warm_app(load(path, device=device, live=True), access, stamp)
    except FolderError as error:  # the other workers go on with their models, and this one is started again
        say(f"A worker cannot start. {error}")
        time.sleep(1)
        sys.exit(1)


async def _end_if_orphaned() -> None:
    if (parent := multiprocessing.parent_process()) and not parent.is_alive():
        signal.raise_signal(signal.SIGTERM)
