"""How the server holds up. It serves a copy of the model, which needs users and items.

    python benchmarks/serving.py MODEL [load|routes|heavy] [--workers 1]

load    POST /recommend beside GET /health, and again while events are written and `fvtf update` runs. Each request asks
        for the top ten of the next user; the server keeps no answers. Needs wrk. Other scripts can call `measure`.
routes  The time of each call by itself, and straight after a write.
heavy   The largest requests, allowed and not, and the longest that another caller's list takes meanwhile, while a third
        writes events. Needs Linux.
"""

import argparse
import base64
import io
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
from PIL import Image

REPORT = """
done = function(summary, latency)
  local e = summary.errors
  io.write(string.format('{"per_second": %f, "median_ms": %f, "p99_ms": %f, "errors": %d}\\n',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""
ROTATE = """
local requests, n = {}, 0
init = function(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
request = function()
  n = n % #requests + 1
  return requests[n]
end
"""
FVTF = [sys.executable, "-m", "fvtf"]
WRITES = 10  # a second, of one event each


class Served:
    def __init__(self, folder, url, pid):
        self.folder, self.url, self.pid = folder, url, pid
        limits = httpx.Limits(keepalive_expiry=1)  # well before the server closes an idle connection
        self.client = httpx.Client(
            base_url=url, timeout=600, limits=limits, headers={"content-type": "application/json"}
        )
        self.about = self.client.get("/model").json()
        self.users, self.items = self._ids("user"), self._ids("item")

    def _ids(self, side):
        offsets = range(0, min(self.about[f"{side}s"], 100_000), 1000)
        pages = (self.client.get(f"/{side}s", params={"offset": offset, "limit": 1000}).json() for offset in offsets)
        return [row[side] for page in pages for row in page[f"{side}s"]]

    def pair(self):
        return {"user": random.choice(self.users), "item": random.choice(self.items)}

    def event(self):
        return self.pair() | ({} if self.about["relative"] else {"label": random.randint(0, 1)})

    def ms(self, path, body):
        start = time.perf_counter()
        self.client.post(path, json=body).raise_for_status()
        return (time.perf_counter() - start) * 1000

    def write(self):
        return self.ms("/events", {"events": [self.event()]})

    def update(self):
        subprocess.run([*FVTF, "update", self.folder], check=True, capture_output=True)


@contextmanager
def serving(model, workers=1):
    with tempfile.TemporaryDirectory() as home:
        folder = shutil.copytree(model, Path(home, "model"))
        command = [*FVTF, "serve", folder, "--port", "0", "--workers", str(workers)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                said = ""
                while not (url := re.search(r"http://127\S+(?=/ )", said)):
                    said += (line := process.stderr.readline())
                    if not line:
                        raise SystemExit(said)
                threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
                yield Served(folder, url[0], process.pid)
            finally:
                process.terminate()


@contextmanager
def repeating(work, pause):
    """In another thread, until the block ends. Yields the list of its results."""
    stop, results = threading.Event(), []

    def repeat():
        while not stop.wait(pause):
            results.append(work())

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield results
        finally:
            stop.set()
    running.result()


def wrk(url, script, seconds, connections, *arguments):
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        print(script + REPORT, file=file, flush=True)
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", file.name, url, "--", *arguments]
        result = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    if result.pop("errors"):
        raise SystemExit(f"Some requests to {url} failed.")
    return result


def measure(folder, seconds=5, connections=64, rounds=3, workers=1, busy=False):
    """{"health": ..., "recommend": ...}, each with per_second, median_ms and p99_ms: the medians of some rounds."""
    with serving(folder, workers) as server, tempfile.NamedTemporaryFile("w") as bodies:
        print(*(json.dumps({"user": user, "k": 10}) for user in server.users), sep="\n", file=bodies, flush=True)

        def lists(seconds):
            return wrk(f"{server.url}/recommend", ROTATE, seconds, connections, bodies.name)

        runs = {"health": [], "recommend": []}
        for _ in range(rounds):
            runs["health"].append(wrk(f"{server.url}/health", "", seconds, connections))
            runs["recommend"].append(lists(seconds))
        if busy:  # one long round, so that it holds the server's switches to the updated model
            server.write()
            with repeating(server.write, 1 / WRITES) as writes, repeating(server.update, 0) as updates:
                runs["recommend, busy"] = [lists(6 * seconds)]
                print(f"Busy: {len(writes)} writes and {len(updates)} whole updates in {6 * seconds} s.\n")
    return {call: {name: median(run[name] for run in each) for name in each[0]} for call, each in runs.items()}


def load(options):
    results = measure(options.model, options.seconds, options.connections, options.rounds, options.workers, busy=True)
    heading("call", "per second", "share of /health", "median, ms", "p99, ms", "p99 / median")
    for call, result in results.items():
        rate, middle, tail = result["per_second"], result["median_ms"], result["p99_ms"]
        row(f"/{call}", f"{rate:,.0f}", f"{rate / results['health']['per_second']:.2f}", middle, tail, tail / middle)


def rules(server):
    """Every rule at once."""
    columns = {kind: name for name, kind in server.about["columns"].items()}
    boost = [{"where": [{"column": "item", "op": "in", "value": server.items[:20]}], "factor": 2}]
    chosen = {"value": columns.get("numeric"), "distinct": columns.get("categorical")}
    return chosen | {"boost": boost, "pin": server.items[:1], "diversity": 0.3}


def routes(options):
    with serving(options.model, options.workers) as server:
        calls = [
            ("/recommend", "", ["user"], {}),
            ("/recommend", "every rule", ["user"], rules(server)),
            ("/similar", "", ["item"], {}),
            ("/similar", "together", ["item"], {"by": "together"}),
            ("/similar", "words", [], {"text": "red dragon"}),
            ("/popular", "", [], {}),
            *([("/popular", "trending", [], {"trending": True})] if server.about["timed"] else []),
            ("/audience", "", ["item"], {}),
            ("/explain", "", ["user", "item"], {}),
        ]
        heading("call", "median, ms", "after a write, ms")
        for path, name, sides, body in calls:
            bodies = [body | {side: server.pair()[side] for side in sides} for _ in range(9)]
            alone = median(server.ms(path, each) for each in bodies)
            row(f"{path} {name}", alone, median(server.write() and server.ms(path, each) for each in bodies[:5]))
        row("/events", median(server.write() for _ in range(9)), "")


def picture(mode, side, format="PNG"):
    Image.new(mode, (side, side)).save(out := io.BytesIO(), format)
    return base64.b64encode(out.getvalue()).decode()


def largest(server):
    """Paths, names and bodies."""
    many, item, heavy = range(100_000), server.items[0], {"user": "heavy"}
    conditions = [{"column": "item", "op": "not in", "value": [f"x{n}" for n in range(800)]}] * 100
    yield "/events", "100,000 of one user", {"events": [server.event() | heavy for _ in many]}
    yield "/events", "100,000 of all users", {"events": [server.event() for _ in many]}
    yield "/recommend", "that user", heavy
    yield "/recommend", "that user, every rule, k = 1,000", heavy | rules(server) | {"k": 1000}
    yield "/recommend", "by score, 10,000 liked", {"by": "score", "liked": random.choices(server.items, k=10_000)}
    yield "/recommend", "a history of 100,000", {"history": [server.event() | heavy for _ in many]} | heavy
    yield "/recommend", "10 boosts of 100 conditions", {"boost": [{"where": conditions, "factor": 2}] * 10}
    yield "/explain", "that user", heavy | {"item": item}
    yield "/predict", "100,000 rows", {"rows": [server.pair() for _ in many]}
    yield "/predict", "100,000 rows of that user", {"rows": [server.pair() | heavy for _ in many]}
    yield "/similar", "a cart of 100", {"items": server.items[:100], "by": "together", "k": 1000} | heavy
    yield "/audience", "k = 100,000", {"item": item, "k": 100_000}
    yield "/similar", "a PNG of 12,000²", {"image": picture("1", 12_000)}
    if server.about["pictures"]:
        yield "/similar", "the first picture, which loads the encoder", {"image": picture("RGB", 100)}
        yield "/similar", "a PNG of 5,000² with alpha", {"image": picture("RGBA", 5000)}
        yield "/similar", "a JPEG of 12,000²", {"image": picture("RGB", 12_000, "JPEG")}
    yield "/predict", "60 MB of text", {"rows": [{"user": "u" * 2000, "item": "i" * 2000}] * 15_000}
    yield "/predict", "60 MB of empty lists", {"rows": [[]] * 15_000_000}
    yield "/items", "100,000 new", {"items": [{"item": f"new {n}"} for n in many]}
    yield "/remove", "that user", {"users": ["heavy"]}


def heavy(options):
    with serving(options.model) as server:

        def memory(name):
            return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) // 1024

        def other():
            return server.ms("/recommend", {"user": random.choice(server.users)})

        heading("request", "status", "ms", "the longest other list, ms", "more memory, MiB")
        for path, name, body in largest(server):
            content, before = json.dumps(body).encode(), memory("VmRSS")
            Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # the peak starts anew
            with repeating(server.write, 1 / WRITES), repeating(other, 0.005) as waits:
                start = time.perf_counter()
                status = server.client.post(path, content=content).status_code
                spent = (time.perf_counter() - start) * 1000
                time.sleep(0.05)
            row(f"{path}: {name}", status, spent, max(waits, default=0), memory("VmHWM") - before)


def heading(*names):
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    print("|", " | ".join(f"{cell:,.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def main():
    parts = {part.__name__: part for part in (load, routes, heavy)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a model folder")
    parser.add_argument("part", nargs="?", choices=parts, default="load")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    random.seed(0)
    parts[options.part](options)


if __name__ == "__main__":
    main()
