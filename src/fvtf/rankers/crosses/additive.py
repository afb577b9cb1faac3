"""Logistic regression over crosses, with a learned prior variance for each and a greedy search for more.

It is fitted without each fold as well, so every training row has the logit of a model that never saw it.
"""

from typing import NamedTuple

import numpy as np

from fvtf.compiled import kernel, spread
from fvtf.rankers.crosses.cells import ROOT, Cells, key_of, scatter
from fvtf.rankers.crosses.evidence import Evidence
from fvtf.rankers.crosses.lanes import Fits, Term
from fvtf.rankers.crosses.variables import Rows, Variables

ROUNDS, NEW_TERMS = 8, 10  # of the search, and in each round
LIKELY = 16  # of a round's candidates, so many are thought real beforehand
CANDIDATES = 60  # that are kept from one round for the next
CROSSED = 80  # variables at most, the strongest, since their pairs grow with the square of their number
SMALL = 50_000  # rows, up to which weak crosses and trees cost so little that they are always tried
MIN_EVIDENCE = 3.0  # nats
MIN_SHARE = 0.001  # of the whole loss, for a new term in a larger log
MIN_PROGRESS = 0.003  # of the whole loss, for another round
USUAL_VARIANCE = 0.02  # counts as one cell, and keeps a weak term from vanishing
IDS = 2  # the first variables


class Candidate(NamedTuple):
    evidence: float
    variance: float
    parent: int
    variable: int


class Additive:
    def __init__(self, variables: Variables, rows: Rows) -> None:
        self.variables, self.rows, self.fits = variables.each, rows, Fits(rows)
        everyone = np.zeros(len(rows.label), np.int32)
        self.terms = [Term(0, (), everyone, 10.0)]
        self.terms += [Term(0, (number,), _numbered(everyone, values)) for number, values in enumerate(rows.values)]
        self.usable = strongest(rows, [n for n, v in enumerate(self.variables) if v.kind != "bins" or v.size < 20])

    def fit(self) -> None:
        self._sweeps(5)
        candidates: list[Candidate] = []
        searched = 1
        for _ in range(ROUNDS):
            loss, known = self.rows.loss(self.fits.out_of_fold), len(self.terms)
            candidates = self._weighed([c[2:] for c in candidates[:CANDIDATES]] + self._crosses(searched))
            by_chance = np.log((1 + len(candidates)) / LIKELY)  # the best of many may be a fluke
            self._add_best(candidates, by_chance if len(self.rows.label) <= SMALL else max(by_chance, MIN_SHARE * loss))
            if len(self.terms) == known:
                break
            self._sweeps(3)
            searched = known
            if self.rows.loss(self.fits.out_of_fold) > (1 - MIN_PROGRESS) * loss:
                break
        self._sweeps(2)

    def cells(self) -> tuple[Cells, np.ndarray]:
        """The fit to all rows, and the rows' cells in it."""
        last = [term.variables[-1] if term.variables else 0 for term in self.terms]
        result = Cells.empty([term.parent for term in self.terms], last, [term.variance for term in self.terms])
        starts = np.cumsum([ROOT, *(term.size for term in self.terms)], dtype=np.int32)
        cells, keys = np.stack([term.cell for term in self.terms]) + starts[:-1, None], []
        for number, term in enumerate(self.terms[1:], 1):
            row = np.empty(term.size, np.int64)  # any of each cell's
            row[term.cell] = np.arange(len(term.cell))
            keys.append(key_of(cells[term.parent, row].astype(np.int64), number, self.rows.values[last[number], row]))
        result.add(keys, cells, self.rows.user)
        result.count(cells, self.rows)
        overlap = 1.0  # finer terms can learn what a coarser one can, so in an update not all may learn it in full
        for term, start in sorted(zip(self.terms, starts, strict=False), key=lambda pair: -pair[0].size):
            own = slice(start, start + term.size)
            result.mean[own], result.variance[own] = term.mean, 1 / (overlap * term.curvature + 1 / term.variance)
            overlap += term.learned[term.cell].mean()
        return result, cells

    def _sweeps(self, count: int) -> None:
        for _ in range(count):
            self.fits.sweep(sorted(self.terms, key=lambda term: term.size))
            for term in self.terms[1:]:  # MacKay's rule. A mode understates effects that few rows bear out.
                learned = term.learned
                skew = 1 + min(1, 2 * term.variance * (1 - learned.mean()))
                squares = skew * np.square(term.mean).sum() + term.variance + USUAL_VARIANCE
                term.variance = float(np.clip(squares / (learned.sum() + 2), 1e-4, 10))

    def _crosses(self, first: int) -> list[tuple[int, int]]:
        """Each term from `first` on with each variable of another column."""
        found, seen = [], {frozenset(term.variables) for term in self.terms}
        for parent, term in enumerate(self.terms[first:], first):
            own = {self.variables[n][:2] for n in term.variables if self.variables[n].kind not in ("tag", "cycle")}
            for variable in self.usable if term.variables[0] in self.usable else ():
                crossed = frozenset((*term.variables, variable))
                if crossed not in seen and self.variables[variable][:2] not in own:
                    seen.add(crossed)
                    found.append((parent, variable))
        return found

    def _weighed(self, crosses: list[tuple[int, int]]) -> list[Candidate]:
        found: list[Candidate] = []

        def work(first: int, end: int) -> None:
            for parent, variable in crosses[first:end]:
                pair = self.terms[parent].cell, self.terms[1 + variable].cell
                found.append(Candidate(*self.fits.evidence(*pair), parent, variable))

        spread(work, len(crosses), np.arange(1, 1 + len(crosses)) * len(self.rows.label) // 10)
        return sorted(found, reverse=True)

    def _add_best(self, candidates: list[Candidate], least: float) -> None:
        """Each is weighed again after those before it, since many crosses say the same."""
        known = len(self.terms)
        for before in candidates[: 4 * NEW_TERMS]:
            if before.evidence < least or len(self.terms) == known + NEW_TERMS:
                break
            parent, variable = before[2:]
            pair = self.terms[parent].cell, self.terms[1 + variable].cell
            variables = (*self.terms[parent].variables, variable)
            if all(set(term.variables) != set(variables) for term in self.terms):
                evidence, variance = self.fits.evidence(*pair)
                if evidence >= max(least, 0.4 * before.evidence - 1):
                    self.terms.append(Term(parent, variables, _numbered(*pair), variance))
                    self.fits.sweep(self.terms[-1:])


def strongest(rows: Rows, variables: list[int], count: int = CROSSED) -> list[int]:
    """So many of these variables, in their order: the ids, and those that say most by themselves."""
    if len(variables) <= count:
        return variables
    rate = np.clip(np.average(rows.label, weights=rows.weight), 1e-6, 1 - 1e-6)
    evidence = Evidence(rows._replace(offset=np.full_like(rows.label, np.log(rate / (1 - rate)))))
    ranked = sorted(variables[IDS:], key=lambda n: -evidence(rows.values[n], rows.values[n])[0])
    return sorted(variables[:IDS] + ranked[: count - IDS])


def has_structure(variables: Variables, rows: Rows) -> bool:
    """Whether a variable, or a pair of them, explains a noticeable share of what the offsets leave."""
    evidence, least = Evidence(rows), max(2 * MIN_EVIDENCE, MIN_PROGRESS * rows.loss(rows.offset))
    usable = [n for n, v in enumerate(variables.each) if v.kind in ("id", "category", "cycle") or v.size == 10]
    values = rows.values[strongest(rows, usable)]
    return any(evidence(one, other)[0] > least for n, one in enumerate(values) for other in values[n:])


def _numbered(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The combinations of two variables' values, from 0."""
    cell = np.empty(len(one), np.int32)
    _number(one, other, np.full(1 << (2 * len(one)).bit_length(), -1, np.int32), cell)
    return cell


@kernel
def _number(one: np.ndarray, other: np.ndarray, first_rows: np.ndarray, cell: np.ndarray) -> None:
    count = 0
    for row in range(len(cell)):
        place = scatter(np.int64(one[row]) << 32 | other[row], len(first_rows))
        first = first_rows[place]
        while first >= 0 and (one[first] != one[row] or other[first] != other[row]):
            place = (place + 1) & (len(first_rows) - 1)
            first = first_rows[place]
        if first < 0:
            first_rows[place], cell[row], count = row, count, count + 1
        else:
            cell[row] = cell[first]
