"""fvtf's commands beside FuxiCTR, on the random split of ML-1M. Run it with nothing else running.

    python benchmarks/speed.py SPLIT PEERS_PYTHON PEER_SCRIPT [--all]

PEERS_PYTHON is the interpreter of an environment with the peers. PEER_SCRIPT trains FuxiCTR's DCNv2, as
docs/benchmarks.md describes. `--all` goes on to the benchmarks of epochs and encoders, which need FVTF_DATA.
"""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from statistics import median

import polars as pl
from common import auc_of, fvtf, heading, measure, row, split_options

from fvtf import load

HERE = Path(__file__).parent
MILLION = 10**6


def main(split, peers, script, work):
    def seconds(*arguments):
        return median(fvtf(*arguments).seconds for _ in range(5))

    def called(call):
        return median(timeit.repeat(call, number=1, repeat=3))

    command = [peers, HERE / "speed_peer.py", script, split, work / "peer.csv", str(MILLION)]
    lines = subprocess.run(command, check=True, capture_output=True, text=True, cwd=work).stdout.splitlines()
    peer = {name: value for line in lines if line.startswith("{") for name, value in json.loads(line).items()}
    training, predicting = peer["train_seconds"], peer["predict_seconds"]

    def compare(name, ours, against, theirs):
        row(name, f"{ours:.2f} s", against, f"{theirs:.2f} s", f"{theirs / ours:.2f}×")

    heading("work", "fvtf", "against", "its time", "ratio")
    for effort in ("quick", "normal"):  # the median passes over a first run that fills the caches
        ours = seconds("train", *split_options(split), "--effort", effort, "--out", work / "model")
        fvtf("predict", work / "model", split / "test.csv", "--out", work / "scores.csv")
        name = f"`train --effort {effort}`, AUC {auc_of(split, work / 'scores.csv'):.4f}"
        compare(name, ours, f"FuxiCTR's {peer['epochs']} epochs, AUC {auc_of(split, work / 'peer.csv'):.4f}", training)

    test = pl.read_csv(split / "test.csv")
    pl.concat([test] * (MILLION // len(test) + 1))[:MILLION].write_csv(work / "million.csv")
    test[:10].write_csv(work / "ten.csv")
    out = "--out", work / "out.csv"
    ours = seconds("predict", work / "model", work / "million.csv", *out)
    compare("`predict`, a million pairs, file to file", ours, "FuxiCTR's predict, from coded arrays", predicting)
    ours = called(lambda: load(work / "model").predict(work / "million.csv").write_csv(out[1]))
    compare("the same in a running Python, with loading the model", ours, "the same", predicting)
    pairs = len(pl.read_csv(split / "users.csv", infer_schema=False)) * len(
        pl.read_csv(split / "items.csv", infer_schema=False)
    )
    ours = seconds("recommend", work / "model", "--all", *out)
    compare("`recommend --all`", ours, f"FuxiCTR on {pairs:,} pairs, at that rate", predicting * pairs / MILLION)
    ours = called(lambda: load(work / "model").recommend_all().write_csv(out[1]))
    compare("the same in a running Python, with loading the model", ours, "the same", predicting * pairs / MILLION)
    torch = median(measure(sys.executable, "-c", "import torch").seconds for _ in range(5))
    compare("`predict`, ten rows", seconds("predict", work / "model", work / "ten.csv", *out), "`import torch`", torch)
    print(flush=True)
    subprocess.run([sys.executable, HERE / "serving.py", work / "model"], check=True)


if __name__ == "__main__":
    split, peers, script = (Path(each).absolute() for each in sys.argv[1:4])
    compileall.compile_dir(HERE.parent / "src", quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as folder:
        main(split, peers, script, Path(folder))
    if "--all" in sys.argv:
        movies = Path(os.environ["FVTF_DATA"], "ml-1m")
        subprocess.run([sys.executable, HERE / "epochs.py", movies, peers], check=True)
        subprocess.run(
            [sys.executable, HERE / "encoders.py", movies / "posters", movies / "plots.csv", "plot"], check=True
        )
