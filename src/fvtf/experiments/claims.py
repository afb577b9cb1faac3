"""The paper's claims, each judged by one rule."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from fvtf.experiments.intervals import Arm, Interval, Measure, difference
from fvtf.experiments.paper import CLASSIC, DEEP, MODELS, MULTI_MODAL, Results
from fvtf.experiments.tables import interval

HELD, NOT_HELD, NOISE = "held", "not held", "within noise"
FLAT = 0.002  # of AUC, either way
TIMING_NOISE = 0.1
RULE = (
    "A claim says that one or more differences lie in a range: above zero for 'better', at or past the paper's "
    f"figure where it gives one, within ±{FLAT} of AUC for 'flat'. It is held if every 95% interval lies inside its "
    "range, not held if any lies wholly outside, and otherwise within noise. A ratio of epoch times "
    f"is given ±{TIMING_NOISE:.0%}. The evidence is the difference that suits the claim least."
)


class Check(NamedTuple):
    """The claim is that `found` lies between `low` and `high`."""

    what: str
    found: Interval
    low: float = 0
    high: float = inf
    form: str = "+.4f"

    @property
    def verdict(self) -> str:
        if self.low < self.found.low and self.found.high < self.high:
            return HELD
        return NOT_HELD if self.found.high < self.low or self.high < self.found.low else NOISE

    @property
    def room(self) -> float:
        return min(self.found.value - self.low, self.high - self.found.value)


class Claim(NamedTuple):
    claim: str
    verdict: str
    evidence: str


def judge(text: str, checks: Sequence[Check]) -> Claim:
    worst = min(checks, key=lambda check: ([NOT_HELD, NOISE, HELD].index(check.verdict), check.room))
    return Claim(text, worst.verdict, f"{worst.what}: {interval(worst.found, worst.form)}")


def claims(results: Results) -> list[Claim]:
    models = results.models
    fusion, layers, dimension, heads = (results.sweeps[name] for name in ("fusion", "layers", "dimension", "heads"))
    deep, visual = ([models[name] for name in names] for names in (DEEP, MULTI_MODAL))
    fvtf, attention = models["fvtf"], fusion["self-attention"]
    checks = {
        "Deep models beat LR and FM": [
            Check(f"mean of the six less {name}", difference(deep, [models[name]])) for name in CLASSIC
        ],
        "Multi-modal models beat the deep ones without pictures": [
            Check("mean of the five less mean of the six", difference(visual, deep))
        ],
        "FVTF is the best of the thirteen": [_better(fvtf, models[name]) for name in MODELS if name != "fvtf"],
        "AUC 3.3% over DICM": [_share(fvtf, models["dicm"], "auc", 0.033, inf)],
        "AUC 1.4% over fusion by self-attention": [_share(fvtf, attention, "auc", 0.014, inf)],
        "Log loss 4.5% under fusion by self-attention": [_share(fvtf, attention, "logloss", -inf, -0.045)],
        "Better than fusion by an MLP": [_better(fvtf, fusion["mlp"])],
        "Best at 4 layers": [_better(fvtf, arm) for count, arm in layers.items() if count != 4],
        "Better as the dimension grows to 32": [_better(dimension[16], dimension[8]), _better(fvtf, dimension[16])],
        "Flat from dimension 32": [_flat(dimension[64], fvtf), _flat(dimension[128], fvtf)],
        "2 heads are better than 1": [_better(fvtf, heads[1])],
        "Flat from 3 heads": [_flat(heads[3], fvtf), _flat(heads[4], fvtf)],
        "Faster epochs than the other multi-modal models": [
            _faster(name, results.seconds) for name in MULTI_MODAL if name != "fvtf"
        ],
    }
    return [judge(text, each) for text, each in checks.items()]


def _better(this: Arm, that: Arm) -> Check:
    return Check(f"{this.name} less {that.name}", difference([this], [that]))


def _flat(this: Arm, that: Arm) -> Check:
    return _better(this, that)._replace(low=-FLAT, high=FLAT)


def _share(this: Arm, that: Arm, measure: Measure, low: float, high: float) -> Check:
    found = difference([this], [that], measure).scaled(1 / that.mean(measure))
    return Check(f"{this.name} against {that.name}", found, low, high, "+.2%")


def _faster(other: str, seconds: dict[str, float]) -> Check:
    found = Interval(1, 1 - TIMING_NOISE, 1 + TIMING_NOISE).scaled(seconds["fvtf"] / seconds[other])
    return Check(f"time of fvtf over that of {other}", found, 0, 1, ".2f")
