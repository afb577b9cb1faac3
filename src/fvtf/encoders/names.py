"""What an encoder's name stands for, and where its files are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from fvtf.errors import ConfigError


class Spec(NamedTuple):
    """`source` is a hub repository or an absolute folder. The rest override what its own files say."""

    source: str
    size: int | None = None
    open_clip: str | None = None  # the timm architecture, for weights in OpenCLIP's layout
    stamps: tuple[tuple[str, int, int], ...] = ()  # a folder's files, which can be replaced: name, size, time

    @property
    def is_folder(self) -> bool:
        return Path(self.source).is_absolute()

    def identity(self) -> str:
        """Its name in the cache."""
        return repr((self.source, self.size, self.open_clip, list(self.stamps)))

    def find(self, filename: str) -> Path | None:
        """One of its files, or None if it has no such file. The network is used only if the hub's cache cannot say."""
        if self.is_folder:
            path = Path(self.source, filename)
            return path if path.is_file() else None
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

        cached = try_to_load_from_cache(self.source, filename)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        try:
            return Path(hf_hub_download(self.source, filename))
        except EntryNotFoundError as error:
            # The same error stands for "no network", and a mirror's plain 404 is only its cause.
            answers = [cause for cause in (error, error.__cause__) if isinstance(cause, HfHubHTTPError)]
            if any(answer.response.status_code == 404 for answer in answers):
                return None
            raise

    def file(self, filename: str) -> Path:
        path = self.find(filename)
        if path is None:
            raise FileNotFoundError(f"it has no {filename}")
        return path


DEFAULT_TEXT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PICTURE_ENCODERS = {
    "clip": Spec("timm/vit_base_patch32_clip_224.openai", open_clip="vit_base_patch32_clip_quickgelu_224.openai"),
    "efficientnet-b0": Spec("timm/efficientnet_b0.ra_in1k"),
    "efficientnet-b0-64": Spec("timm/efficientnet_b0.ra_in1k", size=64),
    "siglip2": Spec("google/siglip2-base-patch16-224"),
}
Modality = Literal["image", "text"]


def resolve(name: str, kind: Modality) -> Spec:
    if kind == "image" and name in PICTURE_ENCODERS:
        return PICTURE_ENCODERS[name]
    folder = Path(name).expanduser()
    if (folder / "config.json").is_file():
        files = sorted(file for file in [*folder.glob("*.*"), *folder.glob("*/*.json")] if file.is_file())
        stamps = tuple((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)
        return Spec(str(folder.resolve()), stamps=stamps)
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        return Spec(name)
    if kind == "image" and re.fullmatch(r"\w+\.[\w-]+", name):
        return Spec(f"timm/{name}")
    choices = f"{', '.join(PICTURE_ENCODERS)}, a timm name such as resnet18.a1_in1k, " if kind == "image" else ""
    raise ConfigError(
        f"There is no {kind} encoder {name!r}. Give --{kind}-encoder {choices}a Hugging Face name (owner/model) "
        "or a folder that holds a model and its config.json."
    )


def check_encoder(name: str, kind: Modality) -> str:
    """Refuse a name that cannot be an encoder's, offline. Returns the name to save, a folder made absolute."""
    spec = resolve(name, kind)
    return spec.source if spec.is_folder else name


@contextmanager
def loading(spec: Spec, kind: Modality) -> Iterator[None]:
    """Wrap the loading of a model that the user chose. The hub, timm and Transformers share no type of error."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        fix = "Check that the folder is whole" if spec.is_folder else "Check the name and the network"
        raise ConfigError(
            f"Cannot load the {kind} encoder {spec.source}: {cause}. "
            f"{fix}, or give --{kind}-encoder another name or a folder that holds the model."
        ) from error
