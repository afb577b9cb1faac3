"""The AUC that each modality and each column adds to the default model, on rows that no weight was fitted to."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fvtf.compiled import spread
from fvtf.data.examples import Examples
from fvtf.data.fields import Coded, Side, with_slots
from fvtf.data.schema import Entity
from fvtf.evaluation.metrics import auc
from fvtf.rankers.crosses import Stages
from fvtf.rankers.factorisation.features import CONTENT, VALUES
from fvtf.rankers.factorisation.fitting import Learner
from fvtf.rankers.factorisation.gaussian import BIAS, means, variances
from fvtf.rankers.factorisation.model import Factorisation
from fvtf.rankers.factorisation.side_information import SideInformation

ROWS = 20_000
MEASURED = 40  # columns of the context or of a side, at most: those that move the scores most
REFITTED = 6  # columns of a side, those that move its priors most. The others stay in the priors.
Aucs = dict[str, float | None]


class Ablation:
    """The priors are fitted again without an input, and its features are blanked. In the crosses and in the context,
    a column is shuffled among the rows instead."""

    def __init__(
        self,
        model: Factorisation,
        learner: Learner,
        network: Callable[[Examples], np.ndarray],
        stages: Stages,
        valid: Examples,
    ) -> None:
        some = slice(None, None, -(-len(valid) // ROWS))
        self.model, self.learner, self.data, self.network = model, learner, learner.data, network
        self.rows = valid.rows.take(some)
        self.valid = replace(valid, rows=self.rows, history=valid.history[some], features=valid.features[some].copy())
        self.stages = [(stage, stage.variables(self.data, self.rows)) for stage in stages.present.values()]
        self.crosses = stages.crosses
        self.shuffle = np.random.default_rng(0).permutation(len(self.rows))

    def of_modalities(self) -> list[dict[str, Any]]:
        modalities, results = self.data.content["item"].modalities, []
        whole = self._aucs("item") if modalities else {}
        for number, modality in enumerate(modalities):
            gains = _gains(whole, self._aucs("item", number, (CONTENT, number)))
            about = {"name": modality.name, "kind": modality.kind}
            results.append(about | {"known_items": gains["known"], "new_items": gains["new"]})
        return results

    def of_columns(self) -> list[dict[str, Any]]:
        """`gain` is for the rows as they are. `new` is for new users or new items, of whichever the column is."""
        return self._of_context() + self._of_side("user") + self._of_side("item")

    def _of_context(self) -> list[dict[str, Any]]:
        names = {column.name: column.source or column.name for column in self.data.schema.context}
        slots = {field.name: own for field, own in with_slots(self.data.vocabulary.of("context"))}
        spreads = self.crosses.spreads(self.stages[0][1]) if self.crosses and len(names) > MEASURED else {}
        measured = sorted((name for name in slots if name in names), key=lambda n: -spreads.get(("context", n), 0))
        gains, whole = {}, self._auc(self.network(self.valid))

        def work(first: int, end: int) -> None:
            for name in measured[first:end]:
                context = Coded(*(array.copy() for array in self.rows.context))
                for array in context:
                    array[:, slots[name]] = array[self.shuffle, slots[name]]
                logits = self.network(replace(self.valid, rows=replace(self.rows, context=context)))
                gains[name] = _difference(whole, self._auc(logits, ("context", name)))

        count = min(len(measured), MEASURED)
        spread(work, count, np.arange(1, 1 + count) * len(self.rows))
        return [{"name": names[n], "side": "context", "gain": gains.get(n), "new": None} for n in slots if n in names]

    def _of_side(self, side: Entity) -> list[dict[str, Any]]:
        layout, results = self.learner.layouts[side], []
        if not layout.fields:
            return []
        some = self.data.side(side).features(getattr(self.rows, side)[self.shuffle[:2000]])
        spreads, places = self.model.priors[side].spreads(SideInformation.of(some, layout)), layout.places
        strongest = sorted(places, key=lambda name: -spreads[places[name]])
        compared = [field.name for field in layout.fields if field.kind != "numeric" and side == "item"]
        with_all = self._aucs(side)
        for name in (field.name for field in layout.fields):
            place = places[name] if name in strongest[:REFITTED] else None
            features = (VALUES, compared.index(name)) if name in compared else None
            is_measured = name in strongest[:MEASURED]
            gains = _gains(with_all, self._aucs(side, place, features, (side, name))) if is_measured else {}
            results.append({"name": name, "side": side, "gain": gains.get("all"), "new": gains.get("new")})
        return results

    def _aucs(
        self,
        side: Entity,
        without: int | None = None,
        features: tuple[str, int] | None = None,
        column: tuple[Side, str] | None = None,
    ) -> Aucs:
        """For "new", every row's user or item is taken as new, by a prior that never saw its events."""
        other: Entity = "user" if side == "item" else "item"
        own, posteriors = getattr(self.rows, side), self.model.posteriors[side]
        phi = means(self.model.posteriors[other].fitted[getattr(self.rows, other)])
        other_bias, phi[:, BIAS] = phi[:, BIAS].copy(), 1
        fitted, cold_start = posteriors.fitted[own], posteriors.cold_start[own]
        prior_share = (variances(fitted) / variances(cold_start).clip(min=1e-6)).clip(max=1)  # small if well known
        prior_mean = means(cold_start) if without is None else self.learner.prior_without(side, without)[own]
        keep = np.array([(feature.group, feature.subject) != features for feature in self.model.declared])
        logits = self.network(replace(self.valid, features=self.valid.features * keep))
        logits = self._final(logits + (phi * prior_share * (prior_mean - means(cold_start))).sum(1), column)
        labels, known = self.rows.label, self.data.side(side).trained[own] > 0
        as_new = other_bias + (phi * prior_mean).sum(1)
        return {"all": auc(labels, logits), "known": auc(labels[known], logits[known]), "new": auc(labels, as_new)}

    def _auc(self, logits: np.ndarray, shuffled: tuple[Side, str] | None = None) -> float | None:
        return auc(self.rows.label, self._final(logits, shuffled))

    def _final(self, logits: np.ndarray, shuffled: tuple[Side, str] | None) -> np.ndarray:
        for stage, values in self.stages:
            own = np.array([(variable.side, variable.name) == shuffled for variable in stage.variables.each])
            logits = stage.logits(np.where(own[:, None], values[:, self.shuffle], values), logits)
        return logits


def _gains(whole: Aucs, without: Aucs) -> Aucs:
    return {name: _difference(whole[name], without[name]) for name in whole}


def _difference(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one - other
