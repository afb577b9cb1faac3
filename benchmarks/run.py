"""Run fvtf's benchmarks beside its peers, and print each as a Markdown table. docs/benchmarks.md has the methods.

  ratings   accuracy on MovieLens-1M and Book-Crossing
  parts     LightGBM on the same ratings, and the default model without each of its parts
  clicks    click logs with context, beside CatBoost and a logistic regression
  lists     what comes next on five logs, beside simple lists
  shop      bought together, audiences and search by words
  speed     beside FuxiCTR, CatBoost and RecTools. Run it with nothing else running
  splits    only download the data and write every split

Data, splits and results are kept in the work folder, so a stopped run goes on where it was.
"""

import argparse
import importlib
import json
import logging
import shutil
import subprocess
import sys
from pathlib import Path

from sources import Data, write
from splits import SPLITS, write_split

HERE = Path(__file__).absolute().parent
SUITES = "ratings", "parts", "clicks", "lists", "shop", "speed", "splits"
PEERS = {"fuxictr": ["fuxictr==2.3.10", "torch"], "rectools": ["rectools[torch]==0.19.0", "polars"]}
PEERS_PYTHONS = "python3.13", "python3.12", "python3.11"  # RecTools runs on none later


class Work:
    """The work folder, as a suite sees it."""

    def __init__(self, options, suite):
        self.options, self.suite, self.folder = options, suite, options.work.absolute()
        self.data = Data(options.data or self.folder / "data")
        self.scratch = self.folder / "scratch" / suite
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.measured = set()

    def wanted(self, *names):
        """Whether --only lets in the row that has these names."""
        return not self.options.only or any(word in name for word in self.options.only for name in names)

    def split(self, name):
        folder = self.folder / "splits" / name
        if not folder.exists():
            write_split(name, self.data, folder)
        return folder

    def ours(self, name, measure, *arguments, **settings):
        """The figures that `measure` returns for fvtf, now or in an earlier run."""
        path = self.folder / "results" / "fvtf" / self.suite / f"{name}.json"
        if not path.exists() or (self.options.again and name not in self.measured):
            write(path, json.dumps(measure(*arguments, **settings)).encode())
            self.measured.add(name)
        return json.loads(path.read_text())

    def theirs(self, name, measure, *arguments):
        """The same for a peer or a baseline. With --no-peers, None if it was never measured."""
        path = self.folder / "results" / "peers" / self.suite / f"{name}.json"
        if not path.exists() and not self.options.no_peers:
            write(path, json.dumps(measure(*arguments)).encode())
        return json.loads(path.read_text()) if path.exists() else None

    def run_peer(self, name, split, out):
        """The figures that peers.py prints, in the peer's own environment, which is made on first use."""
        environment = self.folder / "environments" / name
        python, installed = environment / "bin" / "python", environment / "installed"
        if not installed.exists():
            base = self.options.peers_python or next(filter(None, map(shutil.which, PEERS_PYTHONS)), None)
            if not base:
                sys.exit("FuxiCTR and RecTools need Python 3.11, 3.12 or 3.13. Name one with --peers-python.")
            subprocess.run([base, "-m", "venv", environment], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[name]], check=True, stdout=sys.stderr)
            installed.touch()
        command = python, HERE / "peers.py", name, split, out
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=self.scratch).stdout
        return json.loads(printed.splitlines()[-1])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=SUITES, metavar="SUITE")
    parser.add_argument("--work", type=Path, default=HERE / "work", help="the work folder (benchmarks/work)")
    parser.add_argument("--data", type=Path, help="a folder that has the data sets already (WORK/data)")
    parser.add_argument("--only", action="append", metavar="WORD", help="the rows that have this word; repeatable")
    parser.add_argument("--again", action="store_true", help="measure fvtf again, and keep the peers' results")
    parser.add_argument("--no-peers", action="store_true", help="run no peer, and show only their kept results")
    parser.add_argument("--peers-python", metavar="PATH", help="Python 3.11 to 3.13, for the peers' environments")
    options = parser.parse_args(arguments)
    for suite in options.suites:
        work = Work(options, suite)
        if suite == "splits":
            for name in filter(work.wanted, SPLITS):
                print(work.split(name))
        else:
            importlib.import_module(suite).run(work)


if __name__ == "__main__":
    logging.getLogger("fvtf").setLevel("WARNING")
    main()
