"""From a data set to a feature store: encode the content, and code the fields from the training events alone."""

import numpy as np
import polars as pl

from fvtf import encoders
from fvtf.config import Config
from fvtf.console import say
from fvtf.data import spill
from fvtf.data.content import ENCODED, Content, Modality
from fvtf.data.entities import Entities, EntityArrays
from fvtf.data.feature_store import FeatureStore
from fvtf.data.fields import MIN_COUNT, Vocabulary
from fvtf.data.history import History, Past
from fvtf.data.schema import GOAL, ITEM, SIDES, USER, Column, Entity
from fvtf.encoders.content import encoded, modalities_of
from fvtf.hardware import choose_device
from fvtf.io.dataset import Dataset
from fvtf.io.kinds import is_constant
from fvtf.pipeline.learning.inheriting import Inheritance
from fvtf.pipeline.learning.teaching import learn_values
from fvtf.pipeline.writes.merging import Reading
from fvtf.rankers import Needs, ranker_class

NEARLY_UNIQUE = 0.9  # values for each row, from which a column would only be a second id


def feature_store(
    dataset: Dataset, train: pl.DataFrame, config: Config, inheritance: Inheritance | None = None
) -> FeatureStore:
    """With an empty history."""
    needs = ranker_class(config.model).needs(config)
    choose_device(config.device)  # one that is not there is refused before any work is done
    wanted = encoders_of(config, needs)
    vocabulary, contents, sides, unused = Vocabulary(), {}, {}, []
    for side in SIDES:
        columns, table = getattr(dataset.schema, f"{side}s"), getattr(dataset, f"{side}s")
        columns = [c for c in columns if not c.unread and not (c.name in table and is_constant(c, table[c.name]))]
        modalities = modalities_of(columns, wanted)
        table = encoded(pl.concat([table.clear(1), table]), side, modalities, config.device)
        if inheritance:
            table = inheritance.with_edits(table, side, Reading(dataset.schema, {side: modalities}), config.device)
        contents[side], entities = _entities(side, table, modalities, needs)
        entities.trained = entities.counts(train[side])
        sides[side] = entities
        unused += [c.name for c in columns if c.kind in ("text", "vector") and c.kind not in needs.reads]
        if needs.embeds_values:
            unique = [c for c in columns if c.kind == "categorical" and _nearly_unique(table[c.name])]
            unused += [column.name for column in unique]
            columns = [column for column in columns if column not in unique]
        key = side if config.ids and needs.embeds_values else None
        vocabulary = vocabulary.with_fields(side, columns, entities.frame.filter(entities.trained > 0), key)
    if unused:
        say(f"{config.model} takes no free text, vectors or nearly unique columns. It leaves out {', '.join(unused)}.")

    sample = spill.sample(train.select(USER, *(column.name for column in dataset.schema.context)))
    vocabulary = vocabulary.with_fields("context", dataset.schema.context, sample, None)
    if others := dataset.schema.goals[1:]:
        goals = pl.DataFrame({GOAL: others})
        vocabulary = vocabulary.with_fields("context", [Column(name=GOAL, kind="categorical")], goals, None)
        vocabulary = vocabulary.with_values("context", goals, np.full(len(others), MIN_COUNT))
    history = History(Past.empty(len(sides[USER])))
    data = FeatureStore(dataset.schema, vocabulary, contents, sides[USER], sides[ITEM], history)
    learn_values(data, sample, needs)
    return data


def encoders_of(config: Config, needs: Needs) -> dict[str, str | None]:
    """For each kind of content that is used. Retrieval takes pictures and vectors, whether or not the ranker does."""
    pictures = config.image_encoder or needs.image_encoder or encoders.DEFAULT_PICTURE_ENCODER
    wanted = {"image": encoders.check_encoder(pictures, "image"), "vector": None}
    if "text" in needs.reads:
        wanted["text"] = encoders.check_encoder(config.text_encoder or encoders.DEFAULT_TEXT_ENCODER, "text")
    return wanted


def _entities(side: Entity, table: pl.DataFrame, modalities: list[Modality], needs: Needs) -> tuple[Content, Entities]:
    """With their content, and as yet no codes."""
    content, arrays = Content.fit(table, modalities), EntityArrays.blank(len(table))
    vectors = [table[ENCODED + modality.name] for modality in content.modalities]
    arrays.content = np.hstack([arrays.content, *(content.components(*each) for each in enumerate(vectors))])
    if needs.whole_pictures and content.picture is not None:
        arrays.pictures = content.whole(content.picture, vectors[content.picture])
    return content, Entities(side, table.drop(ENCODED + modality.name for modality in modalities), arrays)


def _nearly_unique(cells: pl.Series) -> bool:
    return cells.count() > 100 and cells.drop_nulls().n_unique() > NEARLY_UNIQUE * cells.count()
