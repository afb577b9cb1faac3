"""The features that the factorisation makes for a row: each one's name, group and formula.

A formula is written once, with +, −, ×, ÷ and the functions of `portable`. `extraction` compiles it for one row, and
`readout` traces it on arrays for an export. To add a feature, add a field to one of the records of features, and its
value to the function below that record. Features stand in the order of their fields, which saved networks depend on.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Any, NamedTuple

from fvtf.rankers.factorisation.gaussian import F, Posterior, damping, logit_variance
from fvtf.rankers.factorisation.portable import Number, Vector, dot, fading, flag, log1p, portable, sqrt

DECAYS = (1.0, 0.97, 0.9, 0.7, 0.0)  # the share of a running sum that each later event leaves
ALL, RECENT = 0, 2  # the places in DECAYS of the sums over all events, and of the short-term preference
SESSIONS = (120.0, 86_400.0)  # seconds in which two more running sums fade to 1/e
LIMIT = 8  # standard deviations. No feature goes further, however odd the row.

# The groups, which an ablation leaves out as a whole.
BASELINE, FILTERED, FITTED, ITEM = "the logit", "filtered posterior", "fitted user", "item posterior"
SHORT_TERM, RATES, TIME = "short-term preference", "recent like rates", "times and sessions"
REPEATS, CONTENT, VALUES = "repeats", "content similarity", "shared values"


class Filtered(NamedTuple):
    """The user, as the Kalman filter has them after their earlier events."""

    bias: Number
    factors: Vector
    variance: Number  # φᵀΣφ: that of this row's logit, as far as it comes from the user
    drift: Vector  # the recent items' factors, weighted by their residuals
    events: Number


class Recency(NamedTuple):
    """Times are seconds before the row. All is zero where there is no such event."""

    since_last: Number
    ties: Number  # other events at the time of the last
    since_first: Number
    item_events: Number  # with the row's own item
    since_item: Number
    item_residuals: Number


class Sums(NamedTuple):
    """Over the user's earlier events, each weighted by how little it has faded."""

    events: Number
    residuals: Number
    likes: Number


class ContentSums(NamedTuple):
    """Sums of the earlier items' sketches of one modality: plain, and weighted by the events' residuals."""

    all: Vector
    all_weighted: Vector
    recent: Vector
    recent_weighted: Vector


class PairFeatures(NamedTuple):
    logit: Annotated[Number, BASELINE]  # the network corrects this one
    filtered_logit: Annotated[Number, FILTERED]
    undamped_logit: Annotated[Number, FILTERED]
    deviation_from_user: Annotated[Number, FILTERED]
    deviation_from_item: Annotated[Number, FILTERED]
    filtered_bias: Annotated[Number, FILTERED]
    item_bias: Annotated[Number, ITEM]
    item_bias_deviation: Annotated[Number, ITEM]
    item_norm: Annotated[Number, ITEM]
    log_item_pairs: Annotated[Number, ITEM]
    is_new_item: Annotated[Number, ITEM]
    cold_start_logit: Annotated[Number, ITEM]  # for a new user with this one's columns
    short_term_affinity: Annotated[Number, SHORT_TERM]
    fitted_logit: Annotated[Number, FITTED]
    is_fitted: Annotated[Number, FITTED]
    fitted_bias: Annotated[Number, FITTED]
    log_user_pairs: Annotated[Number, FITTED]
    log_events: Annotated[Number, RATES]
    log_since_last: Annotated[Number, TIME]
    log_ties: Annotated[Number, TIME]
    log_since_first: Annotated[Number, TIME]
    log_item_events: Annotated[Number, REPEATS]
    log_since_item: Annotated[Number, REPEATS]
    item_residual: Annotated[Number, REPEATS]


@portable
def pair_features(
    base: Number, item: Posterior, user: Filtered, fitted: Posterior, cold_start: Posterior, recency: Recency
) -> PairFeatures:
    """`fitted` is the user's posterior from training. Where that may not be used, it is one with no pairs."""
    offset = item.bias + base
    undamped = offset + user.bias + dot(user.factors, item.factors)
    item_variance = logit_variance(item, user.factors)
    filtered_logit = undamped * damping(user.variance + item_variance)

    is_fitted = flag(fitted.pairs > 0)
    fitted_variance = logit_variance(fitted, item.factors) + logit_variance(item, fitted.factors)
    fitted_undamped = offset + fitted.bias + dot(fitted.factors, item.factors)
    fitted_logit = is_fitted * fitted_undamped * damping(fitted_variance)
    return PairFeatures(
        logit=fitted_logit + flag(fitted.pairs == 0) * filtered_logit,
        filtered_logit=filtered_logit,
        undamped_logit=undamped,
        deviation_from_user=sqrt(user.variance),
        deviation_from_item=sqrt(item_variance),
        filtered_bias=user.bias,
        item_bias=item.bias,
        item_bias_deviation=sqrt(item.bias_variance),
        item_norm=sqrt(dot(item.factors, item.factors)),
        log_item_pairs=log1p(item.pairs),
        is_new_item=flag(item.pairs == 0),
        cold_start_logit=offset + cold_start.bias + dot(cold_start.factors, item.factors),
        short_term_affinity=dot(user.drift, item.factors),
        fitted_logit=fitted_logit,
        is_fitted=is_fitted,
        fitted_bias=is_fitted * fitted.bias,
        log_user_pairs=log1p(fitted.pairs),
        log_events=log1p(user.events),
        log_since_last=log1p(recency.since_last),
        log_ties=log1p(recency.ties),
        log_since_first=log1p(recency.since_first),
        log_item_events=log1p(recency.item_events),
        log_since_item=log1p(recency.since_item),
        item_residual=recency.item_residuals / (recency.item_events + F(1)),
    )


class DecayFeatures(NamedTuple):
    """For each of DECAYS."""

    mean_residual: Annotated[Number, RATES]
    like_rate: Annotated[Number, RATES]


@portable
def decay_features(sums: Sums) -> DecayFeatures:
    return DecayFeatures(mean_residual=_mean_residual(sums), like_rate=(sums.likes + F(0.5)) / (sums.events + F(1)))


class SessionFeatures(NamedTuple):
    """For each of SESSIONS."""

    session_residual: Annotated[Number, TIME]
    log_session_events: Annotated[Number, TIME]


@portable
def session_features(sums: Sums, seconds: Number, since_last: Number) -> SessionFeatures:
    """The sums are those at the last event, and go on fading until the row."""
    left = fading(since_last / seconds)
    now = Sums(left * sums.events, left * sums.residuals, left * sums.likes)
    return SessionFeatures(session_residual=_mean_residual(now), log_session_events=log1p(now.events))


class ContentFeatures(NamedTuple):
    """For each modality of the items."""

    similarity: Annotated[Number, CONTENT]
    liked_similarity: Annotated[Number, CONTENT]
    recent_similarity: Annotated[Number, CONTENT]
    recent_liked_similarity: Annotated[Number, CONTENT]


@portable
def content_features(sketch: Vector, past: ContentSums, overall: Sums, recent: Sums) -> ContentFeatures:
    """Cosines with the earlier items: their mean, and how far they go with the events' residuals."""
    cosines, recent_cosines = dot(sketch, past.all), dot(sketch, past.recent)
    covariation = dot(sketch, past.all_weighted) - cosines * _mean_residual(overall)
    recent_covariation = dot(sketch, past.recent_weighted) - recent_cosines * _mean_residual(recent)
    return ContentFeatures(
        similarity=cosines / (overall.events + F(1)),
        liked_similarity=covariation / sqrt(overall.events + F(1)),
        recent_similarity=recent_cosines / (recent.events + F(1)),
        recent_liked_similarity=recent_covariation / sqrt(recent.events + F(1)),
    )


class ValueFeatures(NamedTuple):
    """For each item field that is not a number."""

    log_value_events: Annotated[Number, VALUES]
    value_affinity: Annotated[Number, VALUES]


@portable
def value_features(events: Number, affinity: Number) -> ValueFeatures:
    """Both are summed over the values in the item's cell: the earlier events with a value, and its `value_affinity`."""
    return ValueFeatures(log_value_events=log1p(events), value_affinity=affinity)


@portable
def value_affinity(events: Number, residuals: Number, overall: Sums) -> Number:
    """By how much the events with one value beat the user's usual residual, shrunk towards zero."""
    return (residuals - events * _mean_residual(overall)) / (events + F(2))


@portable
def _mean_residual(sums: Sums) -> Number:
    return sums.residuals / (sums.events + F(1))


class Blocks(NamedTuple):
    """Something for each record of features, in the order in which they stand."""

    pair: Any
    decay: Any
    session: Any
    content: Any
    value: Any


class Feature(NamedTuple):
    name: str
    group: str
    subject: float | str | None  # of a repeated one: its decay, its seconds, its modality's number or its field


def declare(modalities: int, fields: Sequence[str]) -> tuple[list[Feature], Blocks]:
    """The feature of each column, and the first column of each block."""
    blocks = Blocks(
        pair=_repeated(PairFeatures, [None]),
        decay=_repeated(DecayFeatures, DECAYS),
        session=_repeated(SessionFeatures, SESSIONS),
        content=_repeated(ContentFeatures, range(modalities)),
        value=_repeated(ValueFeatures, fields),
    )
    starts = Blocks(*accumulate(map(len, blocks[:-1]), initial=0))
    return [feature for block in blocks for feature in block], starts


def _repeated(record: type, subjects: Sequence[Any]) -> list[Feature]:
    groups = {name: annotation.__metadata__[0] for name, annotation in record.__annotations__.items()}
    return [Feature(name, group, subject) for subject in subjects for name, group in groups.items()]
