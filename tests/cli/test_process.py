"""What only a process of its own shows."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import fvtf

ROOT = Path(__file__).parents[2]
FVTF = [sys.executable, "-m", "fvtf"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), **PIPES, **options)
    assert done.returncode == 0, done.stderr
    return done


def test_help_imports_nothing_heavy():
    done = call(sys.executable, "-X", "importtime", "-m", "fvtf", "train", "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--image-encoder" in done.stdout
    assert "typer" in imported and not imported & {"torch", "polars", "numpy"}


def test_the_default_model_is_asked_and_changed_without_pytorch_or_a_compiler(own_folder, shop):
    code = f"""
import sys, fvtf
model = fvtf.load({str(own_folder)!r}, live=True)
model.predict({str(shop / "events.csv")!r}), model.evaluate({str(shop / "events.csv")!r}), model.info()
model.recommend_all(), model.similar("p0001"), model.explain("u0001", "p0002")
model.add(items=[{{"item": "new", "price": 3}}], events=[{{"user": "ann", "item": "new", "clicked": 1}}])
model.remove(items=["new"])
print(sorted({{"torch", "numba.np.arraymath"}} & set(sys.modules)))
"""
    assert "torch" not in call(sys.executable, "-c", code).stdout  # this run may compile
    assert call(sys.executable, "-c", code).stdout == "[]\n"


def test_a_server_needs_no_training_library_and_what_does_names_the_extra(own_folder, shop):
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["torch", "timm", "transformers", "tokenizers", "lightgbm", "scipy"]))
import fvtf, fvtf.serving
model = fvtf.load({str(own_folder)!r}, live=True)
model.add(items=[{{"item": "new", "price": 3}}], events=[{{"user": "ann", "item": "new", "clicked": 1}}])
model.remove(users=["u0002"]), model.recommend(["ann"], where="price < 40"), model.events()
model.similar("p0001", by="together"), model.popular(), model.audience("new")
titled = [{{"item": "new", "title": "Never encoded before"}}]
for call in (model.update, lambda: fvtf.train("events.csv"), lambda: model.add(items=titled)):
    try:
        call()
    except fvtf.ConfigError as error:
        print(error)
"""
    assert call(sys.executable, "-c", code).stdout.count("pip install '.[train]'") == 3


def test_the_exit_status_reaches_the_shell():
    assert call(*FVTF, "--version").stdout == f"fvtf {fvtf.__version__}\n"
    done = subprocess.run([*FVTF, "add", "model"], **PIPES)
    assert done.returncode == 2 and "Traceback" not in done.stderr


def test_a_pipe_gets_utf8_and_may_close_early(model_folder, tmp_path):
    (tmp_path / "pairs.csv").write_text("user,item,device,备注\n" + "u0001,p0001,phone,a long note\n" * 10_000, "utf-8")
    command, locale = [*FVTF, "predict", model_folder, tmp_path / "pairs.csv"], {"PYTHONIOENCODING": "cp1252"}
    with subprocess.Popen(command, **PIPES, env=os.environ | locale) as process:
        assert process.stdout.readline() == "user,item,device,备注,score\n"
        process.stdout.close()
        assert process.stderr.read() == ""


def test_ctrl_c_is_quiet(shop, tmp_path):
    options = "--model fm --epochs 100000 --set recipe.patience=100000".split()  # noqa: SIM905
    with subprocess.Popen([*FVTF, "train", shop / "events.csv", "--out", tmp_path, *options], **PIPES) as process:
        next(line for line in process.stderr if "to train on" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130


def test_the_demo_runs_installed_from_a_wheel_and_from_git(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *command, cwd=source)
    alone = "--no-deps", "--no-index", "--no-build-isolation"  # the dependencies are this environment's
    call(*PIP, "wheel", *alone, "--wheel-dir", tmp_path, source)
    for name, origin in (("wheel", next(tmp_path.glob("*.whl"))), ("git", f"git+{source.as_uri()}")):
        call(*PIP, "install", *alone, "--no-compile", "--target", tmp_path / name, origin)
        assert contents(tmp_path / name / "fvtf") == contents(source / "src" / "fvtf")
    shutil.rmtree(source)

    def installed(name, *command):
        return call(*command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path / name)}).stdout

    assert str(tmp_path / "wheel") in installed("wheel", sys.executable, "-c", "import fvtf; print(fvtf.__file__)")
    shown = installed("wheel", tmp_path / "wheel/bin/fvtf", "demo")
    assert shown.endswith("fvtf serve fvtf-demo/orders-model\n")
    command = next(line for line in shown.splitlines() if "fvtf recommend" in line).split()
    best = installed("git", tmp_path / "git/bin/fvtf", *command[1:]).splitlines()[1:]
    assert len(best) == 5 and all(row.split(",")[2] in shown for row in best)
    assert fvtf.load(tmp_path / "fvtf-demo/model").info()["training"]["test"]["auc"] > 0.75
    assert fvtf.load(tmp_path / "fvtf-demo/orders-model").browse.about()["goals"] == ["purchase", "cart"]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_notes_can_be_silenced_before_the_library_is_imported():
    code = "import logging; logging.getLogger('fvtf').setLevel('WARNING'); from fvtf.console import say; say('note')"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b""
