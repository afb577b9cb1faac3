"""Training examples for the reranker: for each question, the items that were wanted and rivals to set them against."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fvtf.compiled import spread
from fvtf.data.entities import UNKNOWN
from fvtf.data.history import Past
from fvtf.retrieval.pairs import among, pair_keys, turns
from fvtf.retrieval.questions import Questions
from fvtf.retrieval.search import Choice
from fvtf.retrieval.sources.base import Candidates

if TYPE_CHECKING:
    from fvtf.retrieval.retriever import Retriever

TARGETS, CLOSE, NEAR, DRAWN = 12, 56, 28, 32  # for each question
SKIP = -1e4  # an offset that takes an item out of a contest
DRAW_POWER = 0.75  # of an item's popularity, by which it is drawn
# This share of the rivals pass for new items, and one target in so many. That is a little in favour of new items,
# which have to be shown before they can be judged.
NEW_RIVALS, NEW_TARGETS = 0.1, 9
SHORTENED, SHORT = 0.1, 6  # this share of the questions know fewer events than this, as of a visitor
AT_ONCE = 128  # questions


class Examples(NamedTuple):
    """For each of Q questions, TARGETS wanted items and then rivals. One contest is of all, and one of close items."""

    features: np.ndarray  # [Q, features, items] float16
    targets: np.ndarray  # [Q, 2, TARGETS]: the weight of each, 0 for padding
    offsets: np.ndarray  # [Q, 2, items]: the log of the number of items that this one stands for, or SKIP

    @staticmethod
    def empty(questions: int, features: int) -> Examples:
        items = TARGETS + CLOSE + NEAR + DRAWN
        targets, offsets = np.empty((questions, 2, TARGETS), np.float32), np.empty((questions, 2, items), np.float32)
        return Examples(np.empty((questions, features, items), np.float16), targets, offsets)

    def take(self, which: slice) -> Examples:
        return Examples(*(array[which] for array in self))


def fill(examples: Examples, retriever: Retriever, questions: Questions, seed: int) -> None:
    """Write an example for each question. The sources of `retriever` must not have learned the wanted events."""
    chance = np.exp(DRAW_POWER * retriever.embeddings.support.astype(np.float64))
    chance /= chance.sum()
    drawn = np.random.default_rng(seed).choice(len(chance), (questions.size, DRAWN), p=chance)

    def work(first: int, end: int) -> None:
        for number in range(first, end):
            part, random = slice(number * AT_ONCE, (number + 1) * AT_ONCE), np.random.default_rng([seed, number])
            made = _examples(retriever, questions.take(part), drawn[part], chance, random)
            for whole, values in zip(examples, made, strict=True):
                whole[part] = values

    parts = -(-questions.size // AT_ONCE)
    spread(work, parts, np.arange(1, parts + 1) * AT_ONCE * 150)


def _examples(
    retriever: Retriever, questions: Questions, drawn: np.ndarray, chance: np.ndarray, random: np.random.Generator
) -> Examples:
    """The rivals are the CLOSE best, some of the next best, which draws would miss, and those `drawn` by `chance`."""
    count, known, wanted = questions.size, questions.known, questions.wanted
    barred = retriever.barred(known, "auto")
    barred_pairs, wanted_pairs = pair_keys(barred.owner, barred.item), pair_keys(wanted.owner, wanted.item)
    targets, weights = _targets(wanted.where(~among(wanted_pairs, barred_pairs)), retriever.unliked, random)

    length = np.where(random.random(count) < SHORTENED, random.integers(SHORT, size=count), len(known.item))
    seeds = retriever.seeds(known.where(np.arange(len(known.item)) >= (known.start[1:] - length)[known.owner]))
    proposals, next_best = retriever.propose(seeds), int(np.clip(retriever.size // 250, 256, 2000))
    found = retriever.search(seeds, proposals, Choice(np.ones(retriever.size, bool), barred), CLOSE + next_best)
    near = np.take_along_axis(found, CLOSE + random.integers(next_best, size=(count, NEAR)), axis=1)
    items = np.hstack([targets, found[:, :CLOSE], near, drawn]).astype(np.uint32)

    # A wanted item counts as if it had been drawn too, or items that are seldom drawn would seem sure to be wanted.
    question = np.arange(count)[:, None]
    pairs = pair_keys(question, items)
    is_close, is_found = among(pairs, pair_keys(question, found[:, :CLOSE])), among(pairs, pair_keys(question, found))
    expected = DRAWN * chance[items] + np.where(is_close, 1, is_found * NEAR / next_best)
    offsets = -np.log(expected)
    no_rival = (items == UNKNOWN) | among(pairs, np.append(barred_pairs, wanted_pairs))
    offsets[:, TARGETS:][no_rival[:, TARGETS:]] = SKIP

    new = random.random(items.shape) < NEW_RIVALS
    turn = np.argsort(np.argsort(weights, axis=None, kind="stable")).reshape(weights.shape)
    new[:, :TARGETS] = (turn + random.integers(NEW_TARGETS)) % NEW_TARGETS == 0  # in turn, so that their share is sure
    new &= ~among(pairs, pair_keys(seeds.user, seeds.items.item))
    features = retriever.features(seeds, proposals, Candidates(items, np.where(new, UNKNOWN, items)))
    is_close &= ~new  # an item was found close by its events, so in that contest it cannot pass for new
    weights = np.stack([weights, weights * is_close[:, :TARGETS]], axis=1)
    return Examples(features, weights, np.stack([offsets, np.where(is_close, offsets, SKIP)], axis=1))


def _targets(wanted: Past, unliked: float, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """[questions, TARGETS]: some distinct items of each question's events, and their weights."""
    owner = wanted.owner
    events = np.argsort(-wanted.label, kind="stable")
    events = random.permutation(events[np.unique(pair_keys(owner, wanted.item)[events], return_index=True)[1]])
    slot = turns(owner[events])
    events, slot = events[slot < TARGETS], slot[slot < TARGETS]
    owner = owner[events]
    items, weights = np.zeros((wanted.owners, TARGETS), np.uint32), np.zeros((wanted.owners, TARGETS), np.float32)
    items[owner, slot] = wanted.item[events]
    weights[owner, slot] = np.where(wanted.label[events] > 0, 1, unliked) / np.bincount(owner)[owner] ** 0.75
    return items, weights
