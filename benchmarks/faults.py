"""Kill, interrupt and starve the writers of a model folder at random moments, and check what is left.

    python benchmarks/faults.py [--faults 60] [--disk DIR]

A full disk is a random limit on the size of files or, with --disk, a small file system of its own that is filled up.
Exits with 1 if a folder does not load, or lacks an acknowledged write, or holds half of one.
"""

import argparse
import http.client
import itertools
import json
import multiprocessing
import os
import random
import resource
import runpy
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import fvtf
import fvtf.storage.folder
from fvtf.cli import run
from fvtf.console import console

WRITERS = ("train", "save", "add", "update", "remove", "serve", "add + update", "serve + train", "serve + rollback")
FAULTS = ("kill -9", "Ctrl-C", "full disk")
tiny_data = runpy.run_path(str(Path(__file__).parents[1] / "tests/storage/test_format.py"))["tiny_data"]
PAIRS = [{"user": "user-01", "item": f"i{n}"} for n in range(20)]
fvtf.storage.folder.LARGE = 2**12  # so that even this model's snapshots share files


def train(folder, seed):
    return fvtf.train(tiny_data(), out=folder, model="fm", epochs=1, seed=seed)


def likes(name):
    """One write: a new user meets two new items."""
    return [{"user": name, "item": f"{name}-{n}", "label": 1} for n in range(2)]


def cells(name):
    """And one of them comes with its price."""
    return [{"item": f"{name}-0", "price": 1.5}]


def write(writer, folder, prefix, pipe):
    """Write for ever. Report each write once it has returned, and how the writing ended."""
    console.quiet = True
    if writer == "serve":
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        threading.Thread(target=post, args=(port, prefix, pipe), daemon=True).start()
        run(["serve", str(folder), "--port", str(port)])
        return
    try:
        model = fvtf.load(folder, live=writer != "save")
        for number in itertools.count():
            pipe.send(("begun", name := f"{prefix}{number}"))
            if writer in ("train", "rollback"):
                train(folder, number % 2)
                if writer == "rollback":
                    model.rollback()
                pipe.send(("trained", name))
                continue
            model.add(events=likes(name), items=cells(name))
            if writer == "save":
                model.save(folder)
            pipe.send(("added", name))
            if writer == "update":
                model.update()
            elif writer == "remove":
                pipe.send(("erasing", name))
                model.remove(users=[name])
                pipe.send(("erased", name))
    except (KeyboardInterrupt, fvtf.FolderError) as error:
        pipe.send(("stopped", repr(error)))
    except Exception as error:
        pipe.send(("crashed", repr(error)))
    os._exit(0)


def post(port, prefix, pipe):
    for number in itertools.count():
        connection, name = http.client.HTTPConnection("127.0.0.1", port), f"{prefix}{number}"
        try:
            connection.connect()
            pipe.send(("begun", name))
            for path, rows in (("items", cells(name)), ("events", likes(name))):
                connection.request("POST", f"/{path}", json.dumps({path: rows}), {"Content-Type": "application/json"})
                answer = connection.getresponse()
                text = answer.read().decode()
                if answer.status != 200:
                    break
            pipe.send(
                ("added", name) if answer.status == 200 else ("stopped" if answer.status == 503 else "crashed", text)
            )
        except OSError, http.client.HTTPException:
            time.sleep(0.05)


def starve(process, disk, room):
    if not disk:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, room))
        return
    with open(disk / "filler", "ab", buffering=0) as filler:
        with suppress(OSError):
            while True:
                filler.write(bytes(2**16))
        filler.truncate(max(0, filler.tell() - room))


def strike(context, writers, fault, folder, disk, rng):
    """Let each writer finish a write or two, bring on the fault, and give what they reported."""
    children, reports, seconds = [], [], 0.0
    for writer in writers:
        ours, theirs = context.Pipe(duplex=False)
        children.append((context.Process(target=write, args=(writer, folder, f"by-{writer}-", theirs)), ours))
        children[-1][0].start()
        theirs.close()

    def listen(pipe, *ends, patience=300):
        deadline = time.monotonic() + patience
        with suppress(EOFError):
            while (left := deadline - time.monotonic()) > 0 and pipe.poll(left):
                reports.append(pipe.recv())
                if reports[-1][0] in ends:
                    return True
        return False

    try:
        for _, pipe in children:
            for _ in range(3):  # the first write warms up, and the second shows how long one takes
                start = time.monotonic()
                if not listen(pipe, "begun"):
                    return [*reports, ("crashed", "it did not write before the fault")]
            seconds = max(seconds, time.monotonic() - start)
        time.sleep(rng.uniform(0, 2 * seconds))
        for process, pipe in children:
            if fault == "full disk":
                room = rng.randrange(2**17)
                for less in (room, room // 4, room // 16, 0):  # until a write fails
                    starve(process, disk, less)
                    if listen(pipe, "stopped", "crashed", patience=0.1 + 2 * seconds if less else 60):
                        break
                else:
                    reports.append(("crashed", "it did not notice that there was no room"))
            else:
                os.kill(process.pid, signal.SIGKILL if fault == "kill -9" else signal.SIGINT)
                listen(pipe, "stopped", "crashed", patience=10)
    finally:
        for process, _ in children:
            process.kill()
            process.join()
        if disk:
            (disk / "filler").unlink(missing_ok=True)
    for _, pipe in children:
        listen(pipe)
    return reports


def check(folder, reports, trained_scores):
    """Raise unless the folder holds a whole model with every acknowledged write, and can be written to."""
    state = {name: what for what, name in reports}
    assert "crashed" not in state.values(), [text for text, what in state.items() if what == "crashed"]
    model = fvtf.load(folder, live=True)
    scores = model.predict(PAIRS)["score"].to_list()
    assert all(0 <= score <= 1 for score in scores)
    if all(name.startswith("by-train-") for name, what in state.items() if what != "stopped"):
        assert scores in trained_scores, "the scores are those of neither training"
    with model.store.reading() as trained:
        data = trained.data
        for name, what in state.items():
            events = len(data.history.of(data.users.rows([name])).item)
            allowed = {"added": [2], "erased": [0]}.get(what, [0, 2])
            assert events in allowed and data.known("user", name) == bool(events), f"{name}, {what}: {events} events"
            if what == "added":
                assert data.items.records(data.items.rows([f"{name}-0"]))["price"][0] == 1.5, f"{name} lost its price"
    model.remove(users=["user-02"])
    assert len(list(folder.glob("snapshot-*"))) == 1, "a leftover stayed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=60, help="for each writer, of the three kinds in turn")
    parser.add_argument("--disk", type=Path, help="an empty file system of a few megabytes, which will be filled")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.disk and shutil.disk_usage(options.disk).total > 2**28:
        parser.error("--disk will be filled, so give one of at most 256 MB")
    console.quiet = True
    context, rng, failures = multiprocessing.get_context("forkserver"), random.Random(options.seed), 0
    context.set_forkserver_preload(["fvtf.pipeline.learning.fitting", "fvtf.serving.server", "fvtf.cli.app"])
    print("| writer | " + " | ".join(FAULTS) + " | acknowledged writes | failures |\n|---" + "|--:" * 5 + "|")
    with tempfile.TemporaryDirectory(dir=options.disk) as scratch:
        start, folder = Path(scratch, "start"), Path(scratch, "model")
        trained_scores = [train(start, seed).predict(PAIRS)["score"].to_list() for seed in range(2)]
        for first, writer in enumerate(WRITERS):
            counts = Counter()
            for fault in itertools.islice(itertools.cycle(FAULTS), first, first + options.faults):
                reports = strike(context, writer.split(" + "), fault, shutil.copytree(start, folder), options.disk, rng)
                counts.update([fault, *("writes" for what, _ in reports if what in ("trained", "added", "erased"))])
                try:
                    check(folder, reports, trained_scores)
                except (AssertionError, fvtf.FvtfError) as error:
                    print(f"{writer}, {fault}: {error!r}", file=sys.stderr)
                    counts["failures"] += 1
                shutil.rmtree(folder)
            failures += counts["failures"]
            cells = (f"{counts[name]:,}" for name in (*FAULTS, "writes", "failures"))
            print(f"| {writer} | {' | '.join(cells)} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
