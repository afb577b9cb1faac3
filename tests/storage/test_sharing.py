"""Several stores on one folder. Their locks are the file system's, as between processes."""

import multiprocessing
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fvtf
from fvtf import FolderError
from fvtf.pipeline import store, swapping


def like(user):
    return [{"user": user, "item": "i3", "label": 1}]


def test_refresh_follows_entries_and_new_snapshots(folder, scores):
    server, other = fvtf.load(folder, live=True), fvtf.load(folder, live=True)
    for change in (lambda: other.add(events=like("ann")), lambda: other.remove(users=["user-01"]), other.update):
        assert not server.store.refresh()
        before = scores(server)
        change()
        assert scores(server) == before
        assert server.store.refresh()
        assert scores(server) == scores(other) != before


def test_readers_go_on_while_many_items_are_taken_in(folder, monkeypatch):
    model, apply, meanwhile = fvtf.load(folder, live=True), store.apply, []
    before = model.browse.about()["items"]

    def watched(*arguments):
        apply(*arguments)
        meanwhile.append(pool.submit(model.browse.about).result(60)["items"])

    monkeypatch.setattr(store, "MANY_ITEMS", 2)
    monkeypatch.setattr(store, "apply", watched)
    with ThreadPoolExecutor(1) as pool:
        model.add(items=[{"item": f"new{n}"} for n in range(3)])
    assert meanwhile == [before] and not model.refresh()
    assert model.browse.about()["items"] == fvtf.load(folder).browse.about()["items"] == before + 3


def test_refresh_notices_a_folder_restored_from_a_copy(tiny, folder, past):
    server = fvtf.load(folder, live=True)
    server.add(events=like("ann"))
    shutil.rmtree(folder)
    fvtf.load(shutil.copytree(tiny, folder), live=True).add(events=like("bob"))
    assert server.store.refresh()
    assert past(server, "bob") and not past(server, "ann")


def test_a_damaged_replacement_leaves_the_earlier_model_answering(folder, scores):
    server = fvtf.load(folder, live=True)
    before = scores(server)
    fvtf.load(folder, live=True).remove(users=["user-01"])
    next(folder.glob("*/users.parquet")).write_bytes(b"")
    with pytest.raises(FolderError, match="damaged"):
        server.store.refresh()
    assert scores(server) == before


def test_a_load_outlives_a_snapshot_deleted_under_it(folder, past, monkeypatch):
    other, read = fvtf.load(folder, live=True), swapping.folder.read_snapshot

    def late(*arguments):
        monkeypatch.undo()
        other.remove(users=["user-01"])
        return read(*arguments)

    monkeypatch.setattr(swapping.folder, "read_snapshot", late)
    assert not past(fvtf.load(folder), "user-01")


def test_writes_and_reads_go_on_during_an_update_and_are_carried_over(folder, past):
    model, other = fvtf.load(folder, live=True), fvtf.load(folder, live=True)
    with model.store.rewriting(), ThreadPoolExecutor() as pool:
        other.add(events=like("ann"))
        pool.submit(model.add, events=like("bob")).result(60)
        assert pool.submit(past, model, "bob").result(60)
    other.add(events=like("cy"))
    model.store.refresh()
    for each in (model, other, fvtf.load(folder)):
        assert [len(past(each, user)) for user in ("ann", "bob", "cy")] == [1, 1, 1]


@pytest.mark.parametrize("live", [True, False])
def test_a_failed_update_leaves_memory_and_disk_as_they_were(folder, files, scores, live):
    model = fvtf.load(folder, live=live)
    before = files(folder), scores(model)
    with pytest.raises(KeyboardInterrupt), model.store.rewriting() as trained:
        trained.data.items.codes[:] = 0
        for weights in trained.ranker.head.network.parameters():
            weights.data.zero_()
        raise KeyboardInterrupt
    assert (files(folder), scores(model)) == before


def test_a_write_that_breaks_off_halfway_is_undone(folder, record, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = fvtf.load(folder, live=True)
    monkeypatch.setattr("fvtf.pipeline.writes.applying._record", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.add(items=[{"item": "new"}], events=like("ann"))
    assert record(model, "new") is record(fvtf.load(folder), "new") is None


def test_saving_back_keeps_what_others_wrote_or_is_refused(folder, past):
    mine, other = fvtf.load(folder), fvtf.load(folder, live=True)
    for user in ("ann", "bob"):
        mine.add(events=like("me"))
        other.add(events=like(user))
        mine.save(folder)
    assert [len(past(fvtf.load(folder), user)) for user in ("me", "ann", "bob")] == [2, 1, 1]
    other.add(events=like("cy"))
    other.update()
    with pytest.raises(FolderError, match="rewritten after"):
        mine.save(folder)
    assert past(fvtf.load(folder), "cy")


def test_unrelated_models_may_take_turns_in_a_folder(tiny, tmp_path, scores):
    models = [fvtf.load(tiny), fvtf.load(tiny)]
    models[1].add(events=like("ann"))
    for model in models * 2:
        model.save(tmp_path)
        assert scores(fvtf.load(tmp_path)) == scores(model)


def test_a_write_that_finds_no_room_says_so_and_changes_nothing(folder, files, scores):
    model = fvtf.load(folder, live=True)
    before, limits = (files(folder), scores(model)), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room, write in (
        (0, lambda: model.add(events=like("ann"))),
        (20_000, lambda: model.add(events=[like(f"u{n}")[0] for n in range(999)] + like("ann"))),
        (0, lambda: model.remove(users=["user-01"])),
        (20_000, lambda: model.remove(users=["user-01"])),
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(FolderError, match=r"cannot be written.*free space"):
                write()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert scores(model) == scores(fvtf.load(folder))
        assert (files(folder), scores(model)) == before


def test_a_writer_that_dies_at_any_step_of_a_swap_leaves_a_whole_model(folder, tmp_path, past, monkeypatch):
    model, moments = fvtf.load(folder, live=True), []
    model.add(events=like("ann"))
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", lambda _: moments.append(shutil.copytree(folder, tmp_path / str(len(moments)))))
        model.remove(users=["user-01"])
    erased = []
    for moment in moments:
        left = fvtf.load(moment, live=True)
        assert past(left, "ann")
        erased.append(not past(left, "user-01"))
        with pytest.raises(fvtf.DataError):  # as a repeated erasure does, if the first one got as far as the swap
            left.remove(users=["nobody"])
        assert len(list(moment.glob("snapshot-*"))) == 1
    assert erased == sorted(erased) and set(erased) == {False, True}


def test_readers_share_the_model(folder, scores):
    model = fvtf.load(folder)
    with ThreadPoolExecutor() as pool, model.store.reading():
        assert pool.submit(scores, model).result(60)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_fails_at_once_and_names_the_way_out(folder, scores):
    def child(pipe):
        for call in (lambda: scores(model), lambda: fvtf.load(folder), lambda: model.add(events=like("ann"))):
            try:
                call()
            except fvtf.ConfigError as error:
                pipe.send(str(error))

    model, (ours, theirs) = fvtf.load(folder), multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=child, args=[theirs], daemon=True)
    process.start()
    assert all(ours.poll(60) and "spawn" in ours.recv() for _ in range(3))


def test_processes_that_are_killed_interrupted_or_out_of_room_lose_nothing():
    script = Path(__file__).parents[2] / "benchmarks" / "faults.py"
    done = subprocess.run([sys.executable, script, "--faults", "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
