"""The server and its model folder, which other processes use too."""

import itertools
import os
import re
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

import fvtf

linux = pytest.mark.skipif(sys.platform != "linux", reason="the workers are found through /proc")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def traffic(client):
    """Callers that ask for lists until the block ends. Every request must succeed."""
    stop = threading.Event()

    def call():
        for number in itertools.count(1):
            assert len(client.post("/recommend", json={"user": f"u{number % 200:04}"}).json()["items"]) == 10
            if stop.wait(0.01):
                return

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call) for _ in range(2)]
        try:
            yield
        finally:
            stop.set()
    for caller in callers:
        caller.result()


def test_the_server_follows_its_folder_without_dropping_a_request(own_server, shop, tmp_path):
    client, folder = own_server.client, own_server.folder
    other = fvtf.train(shop / "events.csv", model="lr", epochs=1)
    pair = [{"user": "u0001", "item": "p0001"}]

    def about():
        return client.get("/model").json()

    with traffic(client):
        fvtf.load(folder, live=True).add(items=[{"item": "from elsewhere", "price": 1}])
        eventually(lambda: about()["items"] == 121)

        shutil.move(folder, tmp_path / "earlier")
        eventually(lambda: "Still serving" in own_server.log.read_text())
        assert client.post("/items", json={"items": [{"item": "lost"}]}).status_code == 503

        other.save(folder)
        eventually(lambda: about()["model"] == "lr")
        scores = client.post("/predict", json={"rows": pair}).json()["scores"]
        assert scores == pytest.approx(other.predict(pair)["score"].to_list(), abs=1e-4)

        fvtf.load(tmp_path / "earlier").save(folder)
        eventually(lambda: about()["model"] == "fvtf-plus")


def test_every_acknowledged_write_survives_kill_9(own_server):
    acknowledged = []

    def write(path):
        with suppress(httpx.TransportError):
            for number in itertools.count():
                name = f"{path}-{number}"
                row = {"user": name, "item": "p0001", "clicked": 1} if path == "events" else {"item": name, "price": 1}
                own_server.client.post(f"/{path}", json={path: [row]}).raise_for_status()
                acknowledged.append((path, name))

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write, path) for path in ("events", "items")]
        eventually(lambda: len(acknowledged) >= 30 or any(writer.done() for writer in writers))
        own_server.process.kill()
    for writer in writers:
        writer.result()
    assert len(acknowledged) >= 30
    with fvtf.load(own_server.folder).store.reading() as model:
        for path, name in acknowledged:
            if path == "items":
                assert model.data.known("item", name)
            else:
                assert model.data.history.of(model.data.users.rows([name])).label.tolist() == [1]


def workers_of(running):
    return {int(pid) for pid in re.findall(r'process_open_fds{pid="(\d+)"', httpx.get(f"{running.url}/metrics").text)}


def is_running(pid):
    with suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())


@contextmanager
def connected_to(worker, running, workers):
    """A client whose one connection is to that worker: the others are stopped while it is made."""
    with httpx.Client(base_url=running.url, timeout=120, trust_env=False) as client:
        for other in workers - {worker}:
            os.kill(other, signal.SIGSTOP)
            eventually(lambda pid=other: "\tT" in Path(f"/proc/{pid}/status").read_text().partition("State:")[2][:3])
        client.get("/health")
        for other in workers - {worker}:
            os.kill(other, signal.SIGCONT)
        yield client


@linux
def test_workers_share_writes_metrics_and_new_models_and_outlive_one_another(two_workers, shop):
    workers, other_model = workers_of(two_workers), fvtf.train(shop / "events.csv", model="lr", epochs=1)
    first, second = workers
    with connected_to(first, two_workers, workers) as one, connected_to(second, two_workers, workers) as two:
        for number, (writer, reader) in enumerate([(one, two), (two, one)] * 5):
            writer.post("/events", json={"events": [{"user": number, "item": "p0001", "clicked": 1}]})
            assert reader.post("/recommend", json={"user": number, "candidates": ["p0001"]}).json() == {"items": []}
        one.delete("/users/u0001").raise_for_status()
        assert two.get("/users", params={"user": "u0001"}).json()["total"] == 0
        counted = 'fvtf_request_seconds_count{path="/events",status="200"} 10.0'
        assert counted in one.get("/metrics").text and counted in two.get("/metrics").text
        other_model.store.install(two_workers.folder, fresh=True)
        eventually(lambda: [each.get("/model").json()["model"] for each in (one, two)] == ["lr", "lr"])

    os.kill(first, signal.SIGKILL)
    eventually(lambda: not is_running(first))
    eventually(lambda: len(workers_of(two_workers) - workers) == 1)
    assert counted in httpx.get(f"{two_workers.url}/metrics").text
    workers = workers_of(two_workers)
    two_workers.process.terminate()
    assert two_workers.process.wait(60) == 0
    assert not any(map(is_running, workers))


@linux
@pytest.mark.parametrize(("send", "number"), [("killpg", "SIGINT"), ("kill", "SIGKILL")])
def test_no_worker_outlives_the_server(two_workers, send, number):
    workers = workers_of(two_workers)
    assert len(workers) == 2
    getattr(os, send)(two_workers.process.pid, getattr(signal, number))
    eventually(lambda: not any(map(is_running, [*workers, two_workers.process.pid])))
