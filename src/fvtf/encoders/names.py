"""What an encoder's name stands for."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from fvtf.errors import ConfigError

Kind = Literal["image", "text"]


class Spec(NamedTuple):
    """An encoder. With a fingerprint it is pinned: it stands for those weights and no others."""

    source: str  # a hub repository or an absolute folder
    kind: Kind = "image"
    size: int | None = None  # of its input, in pixels a side or in tokens, where that is not its own
    int8: bool = False  # whether its vectors have been found to bear 8-bit products
    open_clip: str | None = None  # the timm architecture, for weights in OpenCLIP's layout
    revision: str | None = None  # the repository's commit
    fingerprint: str | None = None  # a hash of the files that decide its vectors

    @property
    def is_folder(self) -> bool:
        return Path(self.source).is_absolute()

    def identity(self) -> str:
        """Its name in the cache, which is the same wherever its files lie."""
        return repr((self.kind, self.fingerprint, self.size, self.open_clip)) + " int8" * self.int8


CLIP = Spec("timm/vit_base_patch32_clip_224.openai", open_clip="vit_base_patch32_clip_quickgelu_224.openai")
MINILM = Spec("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "text")

# Models save these names, so what one stands for must never change.
DEFAULT_PICTURE_ENCODER, DEFAULT_TEXT_ENCODER = "clip-192", "minilm-64"
TEXT_ENCODERS = {"minilm": MINILM, "minilm-64": MINILM._replace(size=64, int8=True)}
PICTURE_ENCODERS = {
    "clip": CLIP,
    "clip-192": CLIP._replace(size=192, int8=True),
    "efficientnet-b0": Spec("timm/efficientnet_b0.ra_in1k"),
    "efficientnet-b0-64": Spec("timm/efficientnet_b0.ra_in1k", size=64),
    "siglip2": Spec("google/siglip2-base-patch16-224"),
    "siglip2-112": Spec("google/siglip2-base-patch16-224", size=112),
}


def resolve(name: str, kind: Kind) -> Spec:
    named = PICTURE_ENCODERS if kind == "image" else TEXT_ENCODERS
    if name in named:
        return named[name]
    folder = Path(name).expanduser()
    if (folder / "config.json").is_file():
        return Spec(str(folder.resolve()), kind)
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        return Spec(name, kind)
    if kind == "image" and re.fullmatch(r"\w+\.[\w-]+", name):
        return Spec(f"timm/{name}")
    choices = ", ".join(named) + ", a timm name such as resnet18.a1_in1k" * (kind == "image")
    raise ConfigError(
        f"There is no {kind} encoder {name!r}. Give --{kind}-encoder {choices}, a Hugging Face name (owner/model) "
        "or a folder that holds a model and its config.json."
    )


def check_encoder(name: str, kind: Kind) -> str:
    """Refuse a name that cannot be an encoder's, offline. Returns the name to save, a folder made absolute."""
    spec = resolve(name, kind)
    return spec.source if spec.is_folder else name
