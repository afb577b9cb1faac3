"""The commands and code that the docs show are run, page by page, beside a small shop and its model."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import fvtf
from fvtf.cli.app import app
from fvtf.config import Config, DataConfig, Recipe
from fvtf.models import NAMES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = r"(?m)^.*<<\s*'?(\w+)'?.*\n(?:.*\n)*?\1$|^\S.*$"  # a line, with its here-document if it has one


def blocks(page):
    return re.findall(r"(?ms)^```(sh|python)\n(.*?)^```$", page.read_text("utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_blocks_of_a_page_run_in_order(page, cli, shop, model_folder, monkeypatch):
    if page.name == "export.md":
        pytest.importorskip("onnxruntime")
    shutil.copytree(shop, "shop")
    shutil.copytree(model_folder, "shop/model")
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for command in (found[0] for found in re.finditer(COMMAND, code.replace("\\\n", ""))):
            if not command.startswith("fvtf ") or re.search(r"[|<>&;$*]", re.sub(r"'[^']*'|\"[^\"]*\"", "", command)):
                subprocess.run(["bash", "-e", "-c", command], check=True)
            elif (words := shlex.split(command, comments=True)) != ["fvtf", "demo", "--out", "shop"]:
                cli(*words[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_names_every_command_option_and_setting():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    shared, *sections = text.split("\n### `fvtf ")
    sections = {re.match(r"\w+", section)[0]: section for section in sections}
    sections["compare"] += sections["train"]
    group = typer.main.get_command(app)
    assert set(sections) == set(group.commands)
    for name, command in {"": group, **group.commands}.items():
        named = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", shared + sections.get(name, "")))
        assert {option for each in command.params for option in each.opts if option[0] == "-"} <= named, name
    trees = (("", Config), ("recipe.", Recipe), ("data.", DataConfig))
    settings = [prefix + name for prefix, tree in trees for name in tree.model_fields]
    assert [name for name in (*settings, *NAMES) if not re.search(f"`{name}[`.]", text)] == []


def test_the_tour_runs(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shop, "shop")
    names = runpy.run_path(str(ROOT / "examples/tour.py"))
    assert names["metrics"]["auc"] > 0.7
    assert fvtf.load("tour-model").similar("brand-new", k=1)["item"].to_list() == ["p0001"]
