"""The columns of pictures and text in a table, to columns of vectors."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fvtf.console import say
from fvtf.data.content import DIGEST, ENCODED, THUMBNAIL, Content, Modality, unit
from fvtf.data.schema import Column, Entity
from fvtf.encoders.cache import digest
from fvtf.encoders.encode import Encoded, picture_vector, picture_vectors, short, text_vectors, thumbnails
from fvtf.encoders.names import Kind, Spec, resolve
from fvtf.encoders.weights import copy, pinned
from fvtf.errors import ConfigError, DataError
from fvtf.extras import needs_extra
from fvtf.training import workers

MAX_THUMBNAILS = 50_000  # a larger catalogue keeps them for its first items and for those added later
EXAMPLES = 16  # that are encoded again, to tell whether an encoder is still the same


def modalities_of(columns: Sequence[Column], encoder: Mapping[str, str | None]) -> list[Modality]:
    """The columns whose kind is a key of `encoder`, each with the weights that its encoder has now."""
    named = [Modality(name=c.name, kind=c.kind, encoder=encoder[c.kind]) for c in columns if c.kind in encoder]  # type: ignore[arg-type]
    return workers.share([_with_weights(modality) if modality.encoder else modality for modality in named])


def _with_weights(modality: Modality) -> Modality:
    spec = pinned(_spec(modality))
    return modality.model_copy(update={"revision": spec.revision, "fingerprint": spec.fingerprint})


def verified(content: Content, number: int, table: pl.DataFrame, stored: np.ndarray, device: str) -> Modality:
    """A modality with its fingerprint. One that has none takes today's, if that encoder still gives what is stored.

    `table` holds the text or the thumbnails of some users or items, and `stored` their rows of components.
    """
    modality = content.modalities[number]
    if modality.fingerprint or not modality.encoder:
        return modality
    modality, stored = _with_weights(modality), stored[:, content.spans[number]]
    cells = table.get_column(THUMBNAIL if number == content.picture else modality.name, default=None)
    if cells is None:
        return modality
    rows = np.flatnonzero(cells.is_not_null().to_numpy() & stored.any(1))[:EXAMPLES]
    if not len(rows):
        return modality
    examples = pl.DataFrame({"item": rows, modality.name: cells[rows]})
    again = encoded(examples, "item", [modality], device)[ENCODED + modality.name]
    if again.dtype == pl.Array(pl.Float32, len(content.arrays[f"{number}.mean"])):
        now, then = (unit(each.astype(np.float32)) for each in (content.components(number, again), stored[rows]))
        if (now * then).sum(1).mean() > 0.5:  # a thumbnail is near its picture, and other weights give about 0
            return modality
    raise ConfigError(
        f"The encoder {modality.encoder} is not the one that the model was trained with: it gives other vectors for "
        f"{modality.name}. Put the earlier files back, or train the model again."
    )


def same_vectors(one: Modality, other: Modality) -> bool:
    """Whether the raw vectors of one can stand among the other's. The same weights may be run at several sizes."""
    if one.fingerprint and other.fingerprint:
        return one.name == other.name and _spec(one).identity() == _spec(other).identity()
    return (one.name, one.encoder) == (other.name, other.encoder)


def _spec(modality: Modality) -> Spec:
    name = str(modality.encoder)
    kind: Kind = "image" if modality.kind == "image" else "text"
    spec = Spec(name, kind) if Path(name).is_absolute() else resolve(name, kind)  # a folder may have moved since
    return spec._replace(revision=modality.revision, fingerprint=modality.fingerprint)


def encoded(table: pl.DataFrame, side: Entity, modalities: Sequence[Modality], device: str) -> pl.DataFrame:
    """`table` with raw vectors for the modalities that it has, digests of pictures and of given vectors, and
    thumbnails of the main pictures.

    From here on nothing needs a file, the network or an encoder. A picture is a path, a URL or bytes, which a column
    of objects can mix.
    """
    main = next((modality for modality in modalities if modality.kind == "image"), None)
    for modality in modalities:
        if modality.name not in table:
            continue
        cells, name = table[modality.name], ENCODED + modality.name
        if modality.encoder is None:
            table = table.rename({modality.name: name}).with_columns(_vector_digests(cells))
            continue
        sources = cells.to_list()
        mine = sources[workers.my_part(len(sources))]
        if modality.kind == "image":
            part, digests = picture_vectors(mine, _spec(modality), device)
            digests = [each for theirs in workers.collect(digests) for each in theirs]
            table = table.drop(modality.name).with_columns(pl.Series(DIGEST + modality.name, digests, pl.String))
        else:
            part = text_vectors(mine, _spec(modality), device)
        vectors, present, problems = _joined(workers.collect(part))
        _report(problems, table[side], modality)
        column = pl.Series(name, vectors if present.any() else [None] * len(table))
        table = table.with_columns(pl.when(pl.Series(present)).then(column).alias(name))
        if modality is main:
            shown = [source if ok else None for source, ok in zip(sources[:MAX_THUMBNAILS], present, strict=False)]
            small = thumbnails(shown) + [None] * (len(table) - len(shown))
            table = table.with_columns(pl.Series(THUMBNAIL, small, pl.Binary))
    return table


def encoded_photo(photo: str | Path | bytes, modality: Modality, device: str) -> pl.Series:
    """A search photo as one cell for `Content.components`. It is kept nowhere."""
    try:
        return pl.Series(picture_vector(photo if isinstance(photo, bytes) else str(photo), _spec(modality), device))
    except DataError as error:
        name = "The picture" if isinstance(photo, bytes) else photo
        raise DataError(f"{name} cannot be used: {error}. Give a JPEG, PNG, WebP or GIF.") from None


def encoded_words(words: str, modality: Modality, device: str) -> np.ndarray | None:
    """A search as a unit vector among a modality's raw ones, or None if its encoder reads no words. It is kept nowhere.

    Words lie far from the mean of all pictures, so they are compared with pictures without being centred.
    """
    if not modality.encoder:
        return None
    spec, words = pinned(_spec(modality)), words.strip().encode(errors="replace").decode()
    if modality.kind == "text":
        with needs_extra("train"):
            from fvtf.encoders.text import load_text_network

        return unit(load_text_network(spec, device)([words])[0][0])
    with needs_extra("train"):
        from fvtf.encoders.words import load_text_tower

    tower = load_text_tower(spec)
    return unit(tower(words)) if tower else None


def copy_encoders(modalities: Iterable[Mapping[str, Any]], out: str | Path) -> list[Path]:
    """Copy the encoders of a model's `info()["modalities"]` into a folder that FVTF_ENCODERS can name."""
    specs = [pinned(_spec(Modality(**each))) for each in modalities if each["encoder"]]
    return [copy(spec, Path(out).expanduser()) for spec in dict.fromkeys(specs)]


def _vector_digests(cells: pl.Series) -> pl.Series:
    digests: list[str | None] = [None] * len(cells)
    if cells.count():
        vectors = cells.drop_nulls().to_numpy().astype("<f4", copy=False)
        for row, vector in zip(cells.is_not_null().arg_true(), vectors, strict=True):
            digests[row] = short(digest(vector.tobytes()))
    return pl.Series(DIGEST + cells.name, digests, pl.String)


def _joined(parts: list[Encoded]) -> Encoded:
    """What the workers encoded, one after another."""
    if len(parts) == 1:
        return parts[0]
    present = np.concatenate([part.present for part in parts])
    vectors, first = np.zeros((len(present), max(part.vectors.shape[1] for part in parts)), np.float32), 0
    problems: dict[int, str] = {}
    for part in parts:
        vectors[first : first + len(part.present), : part.vectors.shape[1]] = part.vectors
        problems |= {first + row: problem for row, problem in part.problems.items()}
        first += len(part.present)
    return Encoded(vectors, present, problems)


def _report(problems: Mapping[int, str], ids: pl.Series, modality: Modality) -> None:
    if problems:
        what = "pictures cannot be used, and count as missing" if modality.kind == "image" else "texts are too long"
        shown = "; ".join(f"{ids[row]}: {problem}" for row, problem in list(problems.items())[:5])
        say(f"{modality.name}: {len(problems):,} of {len(ids):,} {what}. {shown}{'; ...' * (len(problems) > 5)}")
