"""The peers that cannot share fvtf's environment. run.py starts this in theirs, which may have Python 3.11.

    python peers.py fuxictr|rectools SPLIT OUT.csv

It writes the peer's scores or lists, and prints its times as JSON. They leave out start-up, reading and coding.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import torch

PAIRS = 1_000_000
FIELDS = "user", "item", "gender", "age", "occupation", "zip", "year", "genres"


def timed(call, *arguments, **settings):
    start = time.perf_counter()
    return call(*arguments, **settings), time.perf_counter() - start


def dcn_v2(features, folder):
    """FuxiCTR's package has the layers and the loop but not the model. These are its published MovieLens settings."""
    from fuxictr.pytorch import layers
    from fuxictr.pytorch.models import BaseModel

    class DCNv2(BaseModel):
        def __init__(self):
            super().__init__(features, model_root=folder, embedding_regularizer=0.01, metrics=["AUC"], verbose=0)
            width = 16 * len(FIELDS)
            self.embedding_layer = layers.FeatureEmbedding(features, 16)
            self.cross = layers.CrossNetV2(width, num_layers=3)
            self.deep = layers.MLP_Block(width, hidden_units=[400] * 3, dropout_rates=0.1, batch_norm=True)
            self.logit = torch.nn.Linear(width + 400, 1)

        def forward(self, inputs):
            embedded = self.embedding_layer(self.get_inputs(inputs), flatten_emb=True)
            towers = torch.hstack([self.cross(embedded), self.deep(embedded)])
            return {"y_pred": self.output_activation(self.logit(towers))}

    model = DCNv2()
    model.compile("adam", "binary_crossentropy", lr=1e-3)
    model.reset_parameters()
    Path(model.model_dir).mkdir(parents=True, exist_ok=True)
    return model


def fuxictr(split, out):
    """Train until validation stops it, score the test rows, and then a million pairs."""
    from fuxictr.features import FeatureMap
    from fuxictr.pytorch.dataloaders.npz_dataloader import NpzDataLoader
    from fuxictr.pytorch.torch_utils import seed_everything

    names = "items", "users", "train", "valid", "answers"
    items, users, *parts = (pl.read_csv(split / f"{name}.csv", infer_schema=False) for name in names)
    train, valid, test = (
        part.join(items, "item", "left", maintain_order="left").join(users, "user", "left", maintain_order="left")
        for part in parts
    )
    codes = {name: {value: n for n, value in enumerate(dict.fromkeys(train[name]), 1)} for name in FIELDS}

    with tempfile.TemporaryDirectory() as folder:
        features = FeatureMap("peer", folder)
        features.labels, features.num_fields = ["label"], len(FIELDS)
        for name in FIELDS:
            size = len(codes[name]) + 1
            features.features[name] = {"source": "", "type": "categorical", "padding_idx": 0, "vocab_size": size}
        features.set_column_index()

        def save(name, rows):
            columns = {field: rows[field].replace_strict(codes[field], default=0).to_numpy() for field in FIELDS}
            np.savez(f"{folder}/{name}.npz", label=rows["label"].cast(float).to_numpy(), **columns)

        def loader(name):
            return NpzDataLoader(features, f"{folder}/{name}.npz", 4096, shuffle=name == "train", num_workers=0)

        pairs = test[np.arange(PAIRS) % len(test)]
        for name, rows in ("train", train), ("valid", valid), ("test", test), ("pairs", pairs):
            save(name, rows)
        seed_everything(0)
        model = dcn_v2(features, folder)
        _, training = timed(model.fit, loader("train"), epochs=100, validation_data=loader("valid"))
        pl.DataFrame({"score": model.predict(loader("test"))}).write_csv(out)
        _, predicting = timed(lambda: model.predict(loader("pairs")))
    return {"train": training, "epochs": model._epoch_index + 1, "predict": predicting}


def rectools(split, out):
    """One epoch of SASRec, and its top ten for every user."""
    import pandas as pd
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    events = pd.read_csv(split / "train.csv", header=0, names=["user_id", "item_id", "datetime"])
    dataset = Dataset.construct(events.assign(datetime=pd.to_datetime(events["datetime"], unit="s"), weight=1))
    torch.manual_seed(0)
    model = SASRecModel(n_factors=64, n_blocks=2, n_heads=1, session_max_len=200, loss="softmax", epochs=1)
    _, training = timed(model.fit, dataset)
    lists, listing = timed(model.recommend, events["user_id"].unique(), dataset, k=10, filter_viewed=True)
    lists.rename(columns={"user_id": "user", "item_id": "item"}).to_csv(out, index=False)
    return {"train": training, "lists": listing}


if __name__ == "__main__":
    peer = {"fuxictr": fuxictr, "rectools": rectools}[sys.argv[1]]
    print("\n" + json.dumps(peer(Path(sys.argv[2]), Path(sys.argv[3])) | {"torch": torch.__version__}))
