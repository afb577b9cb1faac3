"""The peers' side of epochs.py, which runs this in their environment. Each uses its own layers, loader and loop."""

import json
import os
import sys
import timeit
import types
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch

# On import, DeepCTR-Torch would ask PyPI for its newest version. That is all that this module of it does.
sys.modules["deepctr_torch.utils"] = types.SimpleNamespace(check_version=lambda version: None)
os.environ["TQDM_DISABLE"] = "1"

from deepctr_torch import models as deepctr  # noqa: E402
from deepctr_torch.inputs import SparseFeat  # noqa: E402
from fuxictr.features import FeatureMap  # noqa: E402
from fuxictr.pytorch import layers  # noqa: E402
from fuxictr.pytorch.dataloaders.npz_dataloader import NpzDataLoader  # noqa: E402
from fuxictr.pytorch.models import BaseModel  # noqa: E402
from torch_rechub.basic.features import SparseFeature  # noqa: E402
from torch_rechub.models import ranking as rechub  # noqa: E402
from torch_rechub.trainers import CTRTrainer  # noqa: E402
from torch_rechub.utils.data import TorchDataset  # noqa: E402

FOLDER = Path(sys.argv[1])
OURS = torch.load(FOLDER / "ours.pt")
WIDTH, HIDDEN, MAPS, BATCH = 16, [256, 128], [16, 16], OURS["batch"]
SIZES = {f"f{n}": int(size) for n, size in enumerate(np.diff(OURS["starts"]))}
COLUMNS, LABELS = dict(zip(SIZES, OURS["codes"].numpy().T, strict=True)), OURS["labels"].numpy().astype(np.float32)


def fastest_run(epoch):
    return min(timeit.repeat(epoch, "gc.enable()", number=1, repeat=4)[1:])


def deepctr_model(name):
    fields = [SparseFeat(field, size, WIDTH) for field, size in SIZES.items()]
    deep = {"dnn_hidden_units": HIDDEN, "dnn_use_bn": True}
    cin = {"cin_layer_size": MAPS, "cin_split_half": False, "cin_activation": "linear"}
    return {
        "lr": lambda: deepctr.WDL(fields, [], dnn_hidden_units=()),
        "fm": lambda: deepctr.DeepFM(fields, fields, dnn_hidden_units=()),
        "wide-deep": lambda: deepctr.WDL(fields, fields, **deep),
        "deepfm": lambda: deepctr.DeepFM(fields, fields, **deep),
        "xdeepfm": lambda: deepctr.xDeepFM(fields, fields, **deep, **cin),
        "autoint": lambda: deepctr.AutoInt([], fields, dnn_hidden_units=()),
    }[name]()


def time_deepctr(name):
    model = deepctr_model(name)
    model.compile("adam", "binary_crossentropy")
    return fastest_run(lambda: model.fit(COLUMNS, LABELS, batch_size=BATCH, verbose=0))


def time_rechub(name):
    fields, deep = [SparseFeature(field, size, WIDTH) for field, size in SIZES.items()], {"dims": HIDDEN}
    models = {"wide-deep": rechub.WideDeep, "deepfm": rechub.DeepFM}
    model = rechub.AutoInt(fields, []) if name == "autoint" else models[name](fields, fields, deep)
    trainer, loader = CTRTrainer(model), torch.utils.data.DataLoader(TorchDataset(COLUMNS, LABELS), BATCH, True)
    return fastest_run(lambda: trainer.train_one_epoch(loader))


class Fuxi(BaseModel):
    """FuxiCTR's package has layers and no models, so these are put together from its layers."""

    def __init__(self, name, features):
        super().__init__(features, verbose=0, model_root=str(FOLDER), metrics=["AUC"])
        self.name, flat, linear = name, WIDTH * len(SIZES), torch.nn.Linear
        if name != "lr":
            self.embedding_layer = layers.FeatureEmbedding(features, WIDTH)
        if name == "autoint":  # for each layer: query, key and value. Its residual needs no map at equal widths.
            self.maps = torch.nn.ModuleList(linear(WIDTH, 3 * WIDTH, bias=False) for _ in range(3))
            self.attention, self.out = layers.ScaledDotProductAttention(), linear(flat, 1)
        else:
            self.first = layers.LogisticRegression(features)
        self.pairs = layers.InnerProductInteraction(len(SIZES)) if name in ("fm", "deepfm") else None
        self.cin = layers.CompressedInteractionNet(len(SIZES), MAPS) if name == "xdeepfm" else None
        self.deep = layers.MLP_Block(flat, HIDDEN, output_dim=1, batch_norm=True) if "deep" in name else None
        self.compile("adam", "binary_crossentropy", 1e-3)
        self.reset_parameters()

    def forward(self, inputs):
        inputs = self.get_inputs(inputs)
        x = None if self.name == "lr" else self.embedding_layer(inputs)
        if self.name == "autoint":
            for project in self.maps:
                heads = project(x).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
                x = (x + self.attention(*heads)[0].transpose(1, 2).flatten(2)).relu()
            return {"y_pred": self.out(x.flatten(1)).sigmoid()}
        logits = self.first(inputs) + sum(part(x) for part in (self.pairs, self.cin) if part)
        return {"y_pred": (logits + self.deep(x.flatten(1)) if self.deep else logits).sigmoid()}


def time_fuxictr(name):
    features = FeatureMap("peer", str(FOLDER))
    spec = {"source": "", "type": "categorical"}
    features.features = OrderedDict((field, spec | {"vocab_size": size}) for field, size in SIZES.items())
    features.labels, features.num_fields = ["label"], len(SIZES)
    features.set_column_index()
    np.savez(FOLDER / "rows.npz", label=LABELS, **COLUMNS)
    model, loader = Fuxi(name, features), NpzDataLoader(features, str(FOLDER / "rows.npz"), BATCH, True, num_workers=0)
    model._max_gradient_norm = 10  # as its `fit` sets it, which would also validate and save
    return fastest_run(lambda: [model.train_step(batch).item() for batch in loader])


def with_our_weights(name, weights):
    """DeepCTR-Torch's probabilities for the first rows. Whatever of its model we have no weights for is zero."""
    model = deepctr_model(name).eval()
    given = {"out.bias": sum(weights.get(bias, 0) for bias in ("linear.bias", "deep.8.bias", "out.bias"))}
    for table, theirs in ("linear", "linear_model.embedding_dict"), ("inputs", "embedding_dict"):
        if f"{table}.embed.weight" in weights:
            parts = weights[f"{table}.embed.weight"].split(list(SIZES.values()))
            given |= {f"{theirs}.{field}.weight": part for field, part in zip(SIZES, parts, strict=True)}
    if "deep" in name:
        given["dnn_linear.weight"] = weights["deep.8.weight"]
        for n in range(len(HIDDEN)):
            given[f"dnn.linears.{n}.weight"] = weights[f"deep.{4 * n}.weight"]
            for part in ("weight", "bias", "running_mean", "running_var"):
                given[f"dnn.bn.{n}.{part}"] = weights[f"deep.{4 * n + 1}.{part}"]
    if name == "xdeepfm":
        given["cin_linear.weight"] = weights["out.weight"]
        given |= {f"cin.conv1ds.{n}.weight": weights[f"cin.layers.{n}.weight"] for n in range(len(MAPS))}
    if name == "autoint":
        given["dnn_linear.weight"] = weights["out.weight"]
        names = {"W_Query": "attend.query", "W_key": "attend.key", "W_Value": "attend.value", "W_Res": "residual"}
        given |= {
            f"int_layers.{n}.{a}": weights[f"layers.{n}.{b}.weight"].T for n in range(3) for a, b in names.items()
        }
    state = model.state_dict()
    model.load_state_dict(
        {key: 0 * value for key, value in state.items()} | {k: v.reshape(state[k].shape) for k, v in given.items()}
    )
    return model(OURS["codes"][:BATCH].float()).flatten()


def main():
    torch.set_num_threads(OURS["threads"])
    results = {}
    for name, (weights, probabilities) in OURS["models"].items():
        seconds = {"DeepCTR-Torch": time_deepctr(name), "FuxiCTR": time_fuxictr(name)}
        if name in ("wide-deep", "deepfm", "autoint"):
            seconds["torch-rechub"] = time_rechub(name)
        gap = (with_our_weights(name, weights) - probabilities).abs().max().item()
        results[name] = {"seconds": seconds, "gap": gap}
    (FOLDER / "theirs.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
