"""Answers to /recommend. Requests that differ only in the user and the liked items are ranked in one call."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from fvtf.errors import FvtfError
from fvtf.recommender import ranking
from fvtf.recommender.api import Recommender
from fvtf.recommender.listing import among, item_rows
from fvtf.recommender.trained import Trained
from fvtf.serving.bodies import Recommend
from fvtf.serving.calls import noting
from fvtf.serving.filters import meeting
from fvtf.serving.monitoring import BATCH


def answer(model: Recommender, requests: list[Recommend]) -> list[Any]:
    """A list or an error for each request. One caller's mistake costs no other caller the answer."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for n, each in enumerate(requests):
        groups[each.k, each.by, each.exclude, each.candidates, repr(each.where), repr(each.context)].append(n)
    answers: dict[int, Any] = {}
    with model.store.reading() as trained:
        for group in groups.values():
            try:
                with noting() as part:
                    results = rank(trained, [requests[n] for n in group])
                for n, result in zip(group, results, strict=True):
                    answers[n] = result | part if isinstance(result, dict) else result
            except Exception as error:
                answers |= dict.fromkeys(group, error)
            BATCH.observe(len(group))
    return [answers[n] for n in range(len(requests))]


def rank(model: Trained, requests: Sequence[Recommend]) -> list[Any]:
    """The options are those of the first request."""
    scorer, options = model.scorer, requests[0]
    liked: list[Any] = [()] * len(requests)
    errors = {}
    for n, request in enumerate(requests):
        try:
            liked[n] = item_rows(scorer, request.liked) if request.liked else ()
        except FvtfError as error:
            errors[n] = error
    users = scorer.users.rows([request.user for request in requests])
    past, allowed = scorer.history.of(users), meeting(scorer, options.where) if options.where else None
    items, scores = ranking.top(
        model,
        users,
        ranking.with_liked(scorer, past, liked) if any(map(len, liked)) else past,
        min(options.k, len(scorer.items)),
        allowed=allowed if options.candidates is None else among(scorer, options.candidates, allowed),
        exclude=options.exclude,
        context=ranking.neutral_context(scorer, options.context) if options.context else None,
        by=options.by,
    )
    found = items >= 0
    pairs = zip(scorer.items.ids(items[found]).to_list(), scores[found].tolist(), strict=True)
    entries = [{"item": item, "score": score} for item, score in pairs]
    ends = [0, *found.sum(axis=1).cumsum().tolist()]
    return [errors.get(n) or {"items": entries[ends[n] : ends[n + 1]]} for n in range(len(requests))]
