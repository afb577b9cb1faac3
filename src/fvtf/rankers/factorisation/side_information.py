"""What is known of users or items before any event, as inputs to a regression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fvtf.data.entities import EntityArrays
from fvtf.data.fields import Coded, Field, with_slots

KNOTS = np.linspace(-(3**0.5), 3**0.5, 9, dtype=np.float32)  # a number's rank passes through eight ramps


class Layout(NamedTuple):
    """One side's fields, and the columns of each modality in its `content` array."""

    fields: Sequence[Field]
    spans: Sequence[slice]

    @property
    def places(self) -> dict[str, int]:
        """Of each field, among the blocks and then the bags of its `SideInformation`, where there are no extra ones."""
        in_order = sorted(self.fields, key=lambda each: each.kind != "numeric")
        return {field.name: place for place, field in enumerate(in_order, len(self.spans))}


class SideInformation(NamedTuple):
    """`blocks` are groups of dense columns. `bags` has the coded values of each field."""

    blocks: list[np.ndarray]
    bags: list[Coded]
    numbers: range = range(0)  # the blocks that are numeric fields

    @staticmethod
    def of(entities: EntityArrays, layout: Layout, extra: Sequence[np.ndarray] = ()) -> SideInformation:
        """The modalities' blocks come first, and `extra` last."""
        codes, weights, content = entities.codes, entities.weights, entities.content
        blocks, bags = [content[:, span].astype(np.float32) for span in layout.spans], []
        for field, slots in with_slots(layout.fields):
            if field.kind == "numeric":
                ramps = ((weights[:, slots] - KNOTS[:-1]) / (KNOTS[1] - KNOTS[0])).clip(0, 1)
                missing = codes[:, slots] == field.missing
                blocks.append(np.hstack([np.where(missing, np.float32(0.5), ramps), missing]))
            else:  # between a sum and a mean of a cell's values
                bags.append(Coded(codes[:, slots], np.sqrt(weights[:, slots])))
        return SideInformation([*blocks, *extra], bags, range(len(layout.spans), len(blocks)))
