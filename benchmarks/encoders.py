"""Encoding speed beside a plain timm loop and sentence-transformers, with the same weights.

    python benchmarks/encoders.py POSTERS plots.csv plot --sample 512

Both sides are timed from files or strings to vectors, after loading and a warm-up, three times by turns.
Ours finds nothing in its cache, and its time includes hashing, thumbnails and writing the cache.
The peer of a default encoder has the whole input, as its weights were published: 224 px, or 128 tokens.
Needs sentence-transformers.
"""

import argparse
import os
import random
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import timm
import torch
from PIL import Image
from sentence_transformers import SentenceTransformer
from torch.utils.data import DataLoader
from torchvision import transforms

from fvtf.encoders import DEFAULT_TEXT_ENCODER, PICTURE_ENCODERS, encode_pictures, encode_texts
from fvtf.encoders.names import MINILM
from fvtf.encoders.weights import OPEN_CLIP, Files
from fvtf.hardware import fast_dtype

WARM_UP = 4  # inputs of the sample that are not timed


def plain_timm(name):
    spec = PICTURE_ENCODERS[name]
    if spec.open_clip:
        weights = {"file": str(Files(spec).folder / OPEN_CLIP)}
        model = timm.create_model(spec.open_clip, pretrained=True, pretrained_cfg_overlay=weights).eval()
    else:
        model = timm.create_model(f"hf-hub:{spec.source}", pretrained=True, num_classes=0).eval()
    config = model.pretrained_cfg
    size = config["input_size"][-1] if spec.open_clip else spec.size or config["input_size"][-1]
    prepare = transforms.Compose(
        [
            transforms.Resize((size, size), transforms.InterpolationMode(config["interpolation"])),
            transforms.ToTensor(),
            transforms.Normalize(config["mean"], config["std"]),
        ]
    )

    def load(paths):
        return torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths])

    @torch.inference_mode()
    def encode(paths):
        return torch.cat([model(batch) for batch in DataLoader(paths, batch_size=32, collate_fn=load)]).numpy()

    return encode


def timed(encode, inputs, clock):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FVTF_CACHE"] = folder
        encode(inputs[:WARM_UP])  # a new cache also fingerprints the weights, which is a part of loading them
        start = clock()
        return encode(inputs[WARM_UP:]), len(inputs[WARM_UP:]) / (clock() - start)


def compare(name, ours, peer, inputs, clock):
    sides = peer, partial(ours, encoder=name, device="cpu")
    rounds = [[timed(side, inputs, clock) for side in sides] for _ in range(3)]
    (expected, _), (encoded, _) = rounds[0]
    peer_rate, rate = np.median([[each[1] for each in pair] for pair in rounds], axis=0)
    got, expected = encoded.vectors[encoded.present], expected[encoded.present]
    cosine = (got * expected).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(expected, axis=1)
    speeds = f"{peer_rate:.1f} | {rate:.1f} | {rate / peer_rate:.1f}×"
    print(f"| `{name}` | {speeds} | {cosine.mean():.4f} | {cosine.min():.4f} |", flush=True)


def main():
    with_timm = [name for name, spec in PICTURE_ENCODERS.items() if spec.source.startswith("timm/")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pictures", type=Path, help="a folder of pictures")
    parser.add_argument("table", type=Path, help="a CSV file")
    parser.add_argument("column", help="its column of text")
    parser.add_argument("--sample", type=int, default=512)
    parser.add_argument("--encoders", nargs="*", choices=with_timm, default=with_timm)
    parser.add_argument("--cpu-time", action="store_true", help="count processor time, on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter

    def sample(values):
        values = sorted(set(values))
        return random.Random(0).sample(values, min(options.sample, len(values)))

    paths = sample(str(path.resolve()) for path in options.pictures.iterdir())
    texts = sample(pl.read_csv(options.table, infer_schema=False)[options.column].drop_nulls())
    print(f"{torch.get_num_threads()} threads, {fast_dtype(torch.device('cpu'))}, samples of {options.sample}\n")
    print(
        "| encoder | peer, per second | fvtf, per second | ratio | mean cosine | lowest cosine |\n" + "|---" * 6 + "|"
    )
    for name in options.encoders:
        compare(name, encode_pictures, plain_timm(name), paths, clock)
    peer = SentenceTransformer(MINILM.source, device="cpu")
    compare(DEFAULT_TEXT_ENCODER, encode_texts, peer.encode, texts, clock)


if __name__ == "__main__":
    main()
