"""Pictures, text and precomputed vectors, as one short vector of each kind for each user or item."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, Self

import numpy as np
import polars as pl

from fvtf import encoders
from fvtf.config import Strict
from fvtf.console import say
from fvtf.data.schema import Column, Entity
from fvtf.data.vectors import unit
from fvtf.training import workers

WIDTH = 128  # principal components kept of each modality
SAMPLE = 20_000  # rows from which they are found
CHUNK = 2**15
ENCODED = "\x1fvector "  # before a modality's name: the column of its raw vectors
THUMBNAIL = "\x1fthumbnail"
MAX_THUMBNAILS = 50_000  # a larger catalogue keeps them for its first items and for those added later


class Modality(Strict):
    name: str  # of its column
    kind: Literal["image", "text", "vector"]
    encoder: str | None = None


def modalities_of(columns: Sequence[Column], encoder: Mapping[str, str | None]) -> list[Modality]:
    """The columns whose kind is a key of `encoder`."""
    return [Modality(name=c.name, kind=c.kind, encoder=encoder[c.kind]) for c in columns if c.kind in encoder]  # type: ignore[arg-type]


def encoded(table: pl.DataFrame, side: Entity, modalities: Sequence[Modality], device: str) -> pl.DataFrame:
    """`table` with raw vectors for the modalities that it has, and thumbnails of the main pictures.

    From here on nothing needs a file, the network or an encoder. A picture is a path, a URL or bytes.
    """
    main = next((modality for modality in modalities if modality.kind == "image"), None)
    for modality in modalities:
        if modality.name not in table:
            continue
        cells, name = table[modality.name], ENCODED + modality.name
        if modality.encoder is None:
            table = table.rename({modality.name: name})
            continue
        sources = cells.to_list()
        encode = encoders.encode_pictures if modality.kind == "image" else encoders.encode_texts
        vectors, present, problems = _together(partial(encode, encoder=modality.encoder, device=device), sources)
        _report(problems, table[side], modality)
        column = pl.Series(name, vectors if present.any() else [None] * len(table))
        table = table.with_columns(pl.when(pl.Series(present)).then(column).alias(name))
        if modality.kind == "image":
            table = table.drop(modality.name)
        if modality is main:
            shown = [source if ok else None for source, ok in zip(sources[:MAX_THUMBNAILS], present, strict=False)]
            small = encoders.thumbnails(shown) + [None] * (len(table) - len(shown))
            table = table.with_columns(pl.Series(THUMBNAIL, small, pl.Binary))
    return table


class Content:
    """Maps each modality's raw vectors to their principal components. What is missing is all zeros."""

    def __init__(self, modalities: Sequence[Modality], arrays: Mapping[str, np.ndarray]) -> None:
        self.modalities, self.arrays = list(modalities), dict(arrays)
        ends = np.cumsum([0, *(self.arrays[f"{n}.basis"].shape[1] for n in range(len(modalities)))]).tolist()
        self.spans = [slice(first, end) for first, end in zip(ends, ends[1:], strict=False)]  # noqa: RUF007
        self.width = ends[-1]
        self.picture = next((n for n, modality in enumerate(modalities) if modality.kind == "image"), None)

    @classmethod
    def fit(cls, table: pl.DataFrame, modalities: Sequence[Modality]) -> Self:
        """`table` is `encoded`. A modality that no row has is dropped."""
        modalities = [modality for modality in modalities if table[ENCODED + modality.name].count()]
        arrays: dict[str, np.ndarray] = {}
        for number, modality in enumerate(modalities):
            cells = table[ENCODED + modality.name].drop_nulls()
            vectors = _raw(cells.gather_every(-(-len(cells) // SAMPLE)), modality)
            mean = vectors.mean(0)
            vectors = vectors - mean
            values, basis = np.linalg.eigh((vectors.T @ vectors).astype(np.float64) / len(vectors))
            values, basis = values[::-1][:WIDTH], basis[:, ::-1][:, :WIDTH]
            basis = basis / np.sqrt(values.sum()) if values.sum() > 1e-12 else 0 * basis  # a mean square length of 1
            arrays |= {f"{number}.mean": mean, f"{number}.basis": np.ascontiguousarray(basis, np.float32)}
        return cls(modalities, arrays)

    def components(self, number: int, cells: pl.Series) -> np.ndarray:
        """[N, width of the modality] float16, of length about 1 and at most 3."""
        basis = self.arrays[f"{number}.basis"]
        result = np.zeros((len(cells), basis.shape[1]), np.float16)
        for first in range(0, len(cells), CHUNK):
            part = self._centred(number, cells.slice(first, CHUNK)) @ basis
            result[first : first + CHUNK] = part / np.maximum(np.linalg.norm(part, axis=1, keepdims=True) / 3, 1)
        return result

    def whole(self, number: int, cells: pl.Series) -> np.ndarray:
        """[N, the encoder's width] float32, centred and of unit length, as the paper's models take pictures."""
        return unit(self._centred(number, cells))

    def _centred(self, number: int, cells: pl.Series) -> np.ndarray:
        mean = self.arrays[f"{number}.mean"]
        result = np.zeros((len(cells), len(mean)), np.float32)
        if cells.count():
            result[cells.is_not_null().to_numpy()] = _raw(cells.drop_nulls(), self.modalities[number]) - mean
        return result


def _together(encode: Callable[[list], encoders.Encoded], sources: list) -> encoders.Encoded:
    """Each worker encodes a part."""
    parts = workers.collect(encode(sources[workers.my_part(len(sources))]))
    if len(parts) == 1:
        return parts[0]
    present = np.concatenate([part.present for part in parts])
    vectors, first = np.zeros((len(sources), max(part.vectors.shape[1] for part in parts)), np.float32), 0
    problems: dict[int, str] = {}
    for part in parts:
        vectors[first : first + len(part.present), : part.vectors.shape[1]] = part.vectors
        problems |= {first + row: problem for row, problem in part.problems.items()}
        first += len(part.present)
    return encoders.Encoded(vectors, present, problems)


def _raw(cells: pl.Series, modality: Modality) -> np.ndarray:
    """The length of an encoder's vector means nothing. That of a user's own may."""
    vectors = cells.to_numpy().astype(np.float32)
    return unit(vectors) if modality.encoder else vectors


def _report(problems: Mapping[int, str], ids: pl.Series, modality: Modality) -> None:
    if problems:
        what = "pictures cannot be used, and count as missing" if modality.kind == "image" else "texts are too long"
        shown = "; ".join(f"{ids[row]}: {problem}" for row, problem in list(problems.items())[:5])
        say(f"{modality.name}: {len(problems):,} of {len(ids):,} {what}. {shown}{'; ...' * (len(problems) > 5)}")
