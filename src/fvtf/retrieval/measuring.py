"""How good lists are, beside the baselines: overall, for items that a user has met before, and for new finds."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fvtf.data.entities import UNKNOWN
from fvtf.data.history import Past
from fvtf.evaluation.metrics import ranking_metrics
from fvtf.retrieval.baselines import PARTS, Baselines
from fvtf.retrieval.pairs import among, pair_keys
from fvtf.retrieval.questions import Questions
from fvtf.retrieval.retriever import Retriever

AT_ONCE = 512  # questions
MODEL = "model"
Recommend = Callable[[np.ndarray, Past], np.ndarray]  # questions' owners and what they know -> lists, padded with -1


class Answers(NamedTuple):
    """The lists of the MODEL and of each baseline for some questions, and the likes that those ask for."""

    lists: dict[str, np.ndarray]  # [questions, k]
    owner: np.ndarray  # of each question
    question: np.ndarray  # of each like
    item: np.ndarray  # a row beyond the catalogue stands for an unknown id. It is in no list, and counts as missed.
    is_repeat: np.ndarray
    baselines: Baselines

    @staticmethod
    def of(retriever: Retriever, recommend: Recommend, baselines: Baselines, questions: Questions, k: int) -> Answers:
        """All lists leave out what the retriever does by default."""
        names = [name for name, parts in PARTS.items() if retriever.exclude != "seen" or "own" not in parts]
        lists, likes = defaultdict(list), [np.zeros((3, 0), np.int64)]
        for first in range(0, questions.size, AT_ONCE):
            some = questions.take(slice(first, first + AT_ONCE))
            known, wanted = some.known, some.wanted
            wanted = wanted.where(wanted.label > 0)
            is_repeat = among(pair_keys(wanted.owner, wanted.item), pair_keys(known.owner, known.item))
            likes.append(np.stack([first + wanted.owner, wanted.item, is_repeat]))
            known = known._replace(item=np.where(known.item < retriever.size, known.item, UNKNOWN).astype(np.int32))
            lists[MODEL].append(recommend(some.owner, known))
            for name, found in baselines.lists(known, retriever.barred(known, "auto"), k, names).items():
                lists[name].append(found)
        question, item, is_repeat = np.hstack(likes)
        whole = {name: np.concatenate(parts) for name, parts in lists.items()}
        return Answers(whole, questions.owner, question, item, is_repeat > 0, baselines)

    def first(self, count: int) -> Answers:
        """To so many of the questions."""
        lists, asked = {name: found[:count] for name, found in self.lists.items()}, self.question < count
        likes = self.question[asked], self.item[asked], self.is_repeat[asked]
        return Answers(lists, self.owner[:count], *likes, self.baselines)

    def gains(self, name: str) -> np.ndarray:
        """Of each question that asks for a like: the discounted gain of its list, as a share of the greatest."""
        found, likes = self.lists[name], np.unique(pair_keys(self.question, self.item))
        asked, counts = np.unique(likes >> 32, return_counts=True)
        discounts = 1 / np.log2(2 + np.arange(found.shape[1]))
        hits = among(pair_keys(asked[:, None], found[asked].clip(UNKNOWN)), likes)
        return hits @ discounts / discounts.cumsum().take(counts - 1, mode="clip")

    def measures(self) -> dict[str, Any] | None:
        """Over the questions that ask for a like, if any does."""
        answered = np.unique(self.question)
        if not len(answered):
            return None
        counts = {"k": self.lists[MODEL].shape[1], "users": len(np.unique(self.owner[answered]))}
        counts |= {"questions": len(answered), "in_order": self.baselines.ordered}
        measured = {name: self._measures(found) for name, found in self.lists.items()}
        return counts | measured.pop(MODEL) | measured

    def _measures(self, found: np.ndarray) -> dict[str, Any]:
        rows = max(int(self.item.max()) + 1, len(self.baselines.eligible))
        result: dict[str, Any] = ranking_metrics(found, self.question, self.item, rows)
        result["coverage"] *= rows / max(len(self.baselines.best_sellers), 1)
        for name, part in (("repeats", self.is_repeat), ("new_finds", ~self.is_repeat)):
            recall = ranking_metrics(found, self.question[part], self.item[part], rows)["recall"]
            result[name] = recall if part.any() else None
        return result
