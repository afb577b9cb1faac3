"""Run by speed.py in the peers' environment: train the FuxiCTR peer, then time its predict on more pairs.

python speed_peer.py PEER_SCRIPT SPLIT SCORES.csv PAIRS
"""

import json
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

script, split, out, count = *map(Path, sys.argv[1:4]), int(sys.argv[4])
peer = runpy.run_path(str(script))
predict, trained = peer["DCNv2"].predict, []
peer["DCNv2"].predict = lambda model, loader: trained.append(model) or predict(model, loader)
with tempfile.TemporaryDirectory() as scratch:
    peer["main"](split, out, 100, scratch)
    np.savez(
        f"{scratch}/pairs.npz",
        **{name: np.resize(rows, count) for name, rows in np.load(f"{scratch}/test.npz").items()},
    )
    start = time.perf_counter()
    predict(
        trained[0], peer["NpzDataLoader"](trained[0].feature_map, f"{scratch}/pairs.npz", 4096, False, num_workers=0)
    )
    print(json.dumps({"predict_seconds": time.perf_counter() - start}))
