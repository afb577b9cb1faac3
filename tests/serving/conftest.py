import base64
import io
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import uvicorn

import fvtf
from fvtf.serving.app import create_app
from fvtf.serving.guard import Access
from fvtf.shop.drawing import Look, draw_product


@contextmanager
def in_a_process(folder, *options):
    log, command = folder.with_suffix(".log"), [sys.executable, "-m", "fvtf", "serve", folder, "--port", "0", *options]
    env = os.environ | {"TMPDIR": str(folder.parent)}  # for what a killed server leaves
    with log.open("w") as file, subprocess.Popen(command, stderr=file, env=env, start_new_session=True) as process:
        try:
            while not (found := re.search(r"http://127\S+(?=/ )", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            with httpx.Client(base_url=found[0], timeout=120, trust_env=False) as client:
                yield SimpleNamespace(url=found[0], client=client, process=process, folder=folder, log=log)
        finally:
            process.terminate()
    assert "Traceback" not in log.read_text()


@contextmanager
def in_a_thread(model, access):
    runner = uvicorn.Server(uvicorn.Config(create_app(model, access), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=runner.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield SimpleNamespace(url=url, client=client)
        finally:
            runner.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def server(model_folder, tmp_path_factory):
    """The shop's model in a real process. Tests may add to it under new ids."""
    with in_a_process(shutil.copytree(model_folder, tmp_path_factory.mktemp("served") / "model")) as running:
        yield running


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def own_server(own_folder):
    with in_a_process(own_folder) as running:
        yield running


@pytest.fixture
def two_workers(own_folder):
    with in_a_process(own_folder, "--workers", "2") as running:
        yield running


@pytest.fixture
def host():
    """Serves a model from this process."""
    with ExitStack() as stack:
        yield lambda model, token="", **more: stack.enter_context(in_a_thread(model, Access(token=token, **more)))


@pytest.fixture(scope="session")
def odd_ids():
    return [
        "<script>window.hacked=1</script>",
        "a/b?c=d&e#f",
        "007",
        "Ünï 😀",
        "../../etc/passwd",
        "events.csv",
        "%41+",
    ]


@pytest.fixture(scope="session")
def plain_model(odd_ids):
    """Clicks only, with no times and no pictures. Users and items share the odd ids."""
    random = np.random.default_rng(0)
    ids = [*odd_ids, *map(str, range(1, 54))]
    events = {"user": random.choice(ids, 900).tolist(), "item": random.choice(ids, 900).tolist()}
    items = {
        "item": ids,
        "title": [f"<img src=x onerror=window.hacked={n % 3}>" for n in range(60)],
        "genres": [["a|b", "b|c", "c", None][n % 4] for n in range(60)],
        "released": [f"{1960 + n}-03-15" for n in range(60)],
    }
    data = fvtf.Dataset(events, items=items, kinds={"title": "categorical", "genres": "multi"})
    return fvtf.train(data, model="fm", epochs=1)


@pytest.fixture(scope="session")
def new_picture():
    out = io.BytesIO()
    draw_product(Look("mug", "blue", "dots"), 1).save(out, "PNG")
    return SimpleNamespace(content=out.getvalue(), base64=base64.b64encode(out.getvalue()).decode())
