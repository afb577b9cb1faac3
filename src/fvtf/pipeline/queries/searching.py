"""How well each item matches a photo or some words. Encoding takes long, so it is done without holding the model."""

import re
from collections.abc import Callable
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from fvtf.data import filters
from fvtf.data.content import Content, Modality
from fvtf.data.entities import FEW, Entities
from fvtf.data.schema import ITEM
from fvtf.encoders.content import encoded_photo, encoded_words, verified
from fvtf.errors import ConfigError
from fvtf.pipeline.model import Model
from fvtf.pipeline.queries.catalogue import columns_of
from fvtf.pipeline.store import Store

MAX_WORDS = 32
PHRASE = 0.3  # the weight of the whole phrase's match with each modality, beside that of the single words

Matcher = Callable[[Model], np.ndarray | None]  # None if the model is no longer the one that the search was encoded for
_texts_of: WeakKeyDictionary[Entities, tuple[pl.DataFrame, pl.Series]] = WeakKeyDictionary()


def by_photo(store: Store, photo: str | Path | bytes) -> Matcher:
    """The cosine with each item's picture."""
    if not isinstance(photo, str | Path | bytes):
        raise ConfigError(f"image is a {type(photo).__name__}. Give a path, a URL, or the bytes of a picture file.")
    content, modalities, device = _encoders(store, ("image",))
    if (number := content.picture) is None or number not in modalities:
        raise ConfigError("This model knows no pictures, so it cannot search by one. Train one with pictures.")
    cell = encoded_photo(photo, modalities[number], device)

    def matches(model: Model) -> np.ndarray | None:
        now = model.data.content[ITEM]
        same = now.modalities == content.modalities
        return model.retriever.similar_to(number, now.components(number, cell)[0]) if same else None

    return matches


def by_words(store: Store, text: str) -> Matcher:
    """1 for the best match. Every word should show in the picture or be written in a cell, in any order."""
    words = sorted(set(re.findall(r"\w(?:\S*\w)?", text.lower())))
    if not 1 <= len(words) <= MAX_WORDS:
        raise ConfigError(f"Search for 1 to {MAX_WORDS} words, not {len(words):,}.")
    content, modalities, device = _encoders(store, ("image", "text"))
    phrases = {number: encoded_words(" ".join(words), each, device) for number, each in modalities.items()}
    picture = modalities.get(-1 if content.picture is None else content.picture)
    looks = [encoded_words(word, picture, device) if picture else None for word in words]

    def matches(model: Model) -> np.ndarray | None:
        if model.data.content[ITEM].modalities != content.modalities:
            return None
        pairs = zip(_written(model, words), looks, strict=True)
        each_word = np.array([written + _shown(model, content.picture, look) for written, look in pairs])
        weakest = -np.log(np.exp(-each_word).mean(axis=0))  # a soft minimum
        match = weakest + PHRASE * sum(_shown(model, number, vector) for number, vector in phrases.items())
        return np.where(match > 0, np.exp(match - match.max()), 0).astype(np.float32)

    return matches


def _encoders(store: Store, kinds: tuple[str, ...]) -> tuple[Content, dict[int, Modality], str]:
    """The modalities of these kinds that have an encoder, by number, each checked against what the model holds."""
    with store.reading() as model:
        items, content, device = model.data.items, model.data.content[ITEM], model.config.device
        wanted = {n: each for n, each in enumerate(content.modalities) if each.encoder and each.kind in kinds}
        rows = np.arange(0 if all(each.fingerprint for each in wanted.values()) else min(len(items), FEW))
        examples = items.records(rows), items.content[rows]
    return content, {number: verified(content, number, *examples, device) for number in wanted}, device


def _shown(model: Model, number: int | None, vector: np.ndarray | None) -> np.ndarray:
    """The match of words with one modality, in standard deviations above the mean item's. 0 for an item without it."""
    content, result = model.data.content[ITEM], np.zeros(len(model.data.items))
    if number is None or vector is None:
        return result
    if content.modalities[number].kind == "image":  # words lie far from the mean of pictures, so they are not centred
        components = vector @ content.arrays[f"{number}.basis"]
    else:
        components = content.components(number, pl.Series(vector[None]))[0]
    cosines = model.retriever.similar_to(number, components)
    if (present := cosines != 0).any():
        result[present] = (cosines[present] - cosines[present].mean()) / (cosines[present].std() or 1)
    return result


def _texts(model: Model) -> pl.Series:
    """Each item's id and cells as one text in lower case. They are kept until the catalogue changes."""
    items, frame = model.data.items, model.data.items.frame
    if items not in _texts_of or _texts_of[items][0] is not frame:
        columns = [c for c in columns_of(frame, model.data.schema.items, ITEM).values() if c.kind != "numeric"]
        cells = [frame[ITEM], *(filters.text(filters.Cells(frame[column.name], column)) for column in columns)]
        joined = pl.select(pl.concat_str(cells, separator=" ", ignore_nulls=True)).to_series()
        _texts_of[items] = frame, joined.str.to_lowercase()
    return _texts_of[items][1]


def _written(model: Model, words: list[str]) -> list[np.ndarray]:
    """For each word, the items with a cell in which a word begins so. The rarer it is, the more it counts."""
    texts, found = _texts(model), []
    for word in words:
        start = r"\b" if word.isascii() else ""  # some scripts put no spaces between words
        met = texts.str.contains(start + pl.escape_regex(word)).fill_null(False).to_numpy()
        found.append(met * np.sqrt(2 * np.log(len(met) / (met.sum() or 1))))
    return found
