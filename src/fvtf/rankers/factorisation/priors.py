"""A linear map from side information to a prior mean, with no setting to tune.

Each group of columns gets its own ridge penalty, by maximising the evidence (MacKay, 1992), so a group of noise
is shrunk to nothing. A fitted row's own prediction leaves that row out: no entity can be known by heart.
"""

from typing import Any, NamedTuple

import numpy as np

from fvtf.data.fields import Coded
from fvtf.rankers.factorisation.side_information import SideInformation

WIDEST = 300  # columns that the fields may have in the ridge
RAMPS_FREEDOM = 1.5  # of a number, whose ramps mostly move together
FEW_VALUES = 128  # a field with no more joins the ridge. A larger one gets shrunken means.
STRENGTHS = (0.5, 2.0, 8.0, 32.0)  # of that shrinking, as the weight of so many well-known entities


class Prior(NamedTuple):
    intercept: np.ndarray  # [K]
    dense: np.ndarray  # [columns of the blocks, K]
    table: np.ndarray  # [codes, K]

    def __call__(self, inputs: SideInformation, rows: int) -> np.ndarray:
        result = np.tile(self.intercept, (rows, 1))
        if inputs.blocks:
            result += np.hstack(inputs.blocks) @ self.dense
        for codes, weights in inputs.bags:
            result += np.einsum("ns,nsk->nk", weights, self.table[codes])
        return result

    def spreads(self, inputs: SideInformation) -> np.ndarray:
        """The variance that each block, and then each bag, gives to these rows' predictions."""
        slopes = np.split(self.dense, np.cumsum([block.shape[1] for block in inputs.blocks], dtype=int))
        parts = [block @ own for block, own in zip(inputs.blocks, slopes, strict=False)]
        parts += [np.einsum("ns,nsk->nk", weights, self.table[codes]) for codes, weights in inputs.bags]
        return np.array([part.var(0).sum() for part in parts])

    @staticmethod
    def beside(parts: list[Prior]) -> Prior:
        return Prior(*(np.concatenate(arrays, axis=-1).astype(np.float32) for arrays in zip(*parts, strict=True)))


class Regression:
    """The side information of some entities, ready to be fitted to one target after another.

    A ridge takes cubic time in its columns. So where the fields have more than WIDEST, only those that clearly bear on
    the target join it. The others share one heavy penalty, which needs no inverse.
    """

    def __init__(self, inputs: SideInformation, rows: int, codes: int) -> None:
        from scipy import sparse

        self.codes, self.dense = codes, sum(block.shape[1] for block in inputs.blocks)
        blocks: list[Any] = list(inputs.blocks)  # dense or sparse
        self.small, self.large = [np.zeros(0, np.int32)], []
        sources = list(range(len(blocks)))  # of each block here, its place among the given blocks and bags
        for place, bag in enumerate(inputs.bags, len(blocks)):
            values, places = np.unique(bag.codes, return_inverse=True)
            matrix = _matrix(Coded(places.reshape(bag.codes.shape), bag.weights), len(values))
            if len(values) > FEW_VALUES:
                self.large.append((place, values, matrix))
            else:
                blocks.append(matrix)
                self.small.append(values)
                sources.append(place)
        self.source, self.sizes = np.array(sources, int), np.array([block.shape[1] for block in blocks], int)
        self.group = np.repeat(np.arange(len(blocks)), self.sizes)
        self.is_number = np.isin(self.source, inputs.numbers)
        self.is_field = self.is_number | (self.source >= len(inputs.blocks))
        self.is_wide = self.sizes[self.is_field].sum() > WIDEST
        if self.is_wide:
            self.inputs = sparse.hstack([sparse.csc_array(block) for block in blocks], "csc", np.float32)
            self.squares = self.inputs.power(2)
            variance = self.squares.mean(0) - self.inputs.mean(0) ** 2
        else:
            blocks = [block.toarray() if sparse.issparse(block) else block for block in blocks]
            self.inputs = np.hstack([np.zeros((rows, 0), np.float32), *blocks])
            variance = self.inputs.var(0)
        self.spread = np.bincount(self.group, variance, len(blocks)).clip(min=1e-6)
        self.penalties = np.zeros((2, len(blocks)))  # of the last fit to each kind of target; 0 before the first

    def fit(
        self, kind: int, target: np.ndarray, weight: np.ndarray, without: int | None = None
    ) -> tuple[Prior, np.ndarray]:
        """The map, and each row's prediction by a map that never saw it. `without` is a block or bag to leave out.

        A later fit of the same `kind` starts from this one's penalties.
        """
        total = weight.sum()
        centre, centred = weight @ self.inputs / total, target - weight @ target / total
        given = self.source != without
        groups = given & self._joining(centre, centred, weight) if self.is_wide else given
        joint = groups[self.group]
        inputs = (self.inputs[:, joint].toarray() if self.is_wide else self.inputs[:, joint]) - centre[joint]
        weighted = inputs * weight[:, None]
        inverse, penalties = self._inverse(kind, groups, inputs, weighted, centred, weight)
        if without is None:
            self.penalties[kind, groups] = penalties
        leverage = (np.einsum("np,np->n", weighted @ inverse, inputs) + weight / total).clip(max=0.95)[:, None]
        large = [bag[1:] for bag in self.large if bag[0] != without]
        effects = [np.zeros_like(target) for _ in large]
        table, slopes = (np.zeros((size, target.shape[1]), np.float32) for size in (self.codes, len(joint)))
        explained = np.zeros_like(target)  # the sum of the effects
        for _ in range(2 if large else 1):
            level = weight @ (rest := target - explained) / total
            slopes[joint] = inverse @ (weighted.T @ (rest - level))
            fitted = (level + inputs @ slopes[joint] - leverage * rest) / (1 - leverage)
            for number, (values, matrix) in enumerate(large):
                explained -= effects[number]
                table[values], effects[number] = _shrunken_means(matrix, target - fitted - explained, weight)
                explained += effects[number]
        if self.is_wide:
            faint, effect = self._faint((given & ~groups)[self.group], centre, target - fitted - explained, weight)
            slopes, explained = slopes + faint, explained + effect
        table[np.concatenate(self.small)] = slopes[self.dense :]
        return Prior(level - centre @ slopes, slopes[: self.dense], table), fitted + explained

    def _joining(self, centre: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The groups of a wide ridge: all but fields, and the fields that beat what the luckiest noise would show."""
        pulls = weight[:, None] * target
        shown, squares = np.square(self.inputs.T @ pulls).sum(1), np.square(pulls).sum(1)
        by_chance = squares @ self.squares - 2 * centre * (squares @ self.inputs) + centre**2 * squares.sum()
        ratio = np.bincount(self.group, shown) / np.bincount(self.group, by_chance).clip(min=1e-6)
        freedom = np.where(self.is_number, RAMPS_FREEDOM, (self.sizes - 1).clip(min=1)) * target.shape[1] ** 0.5
        strength = freedom * (ratio - 1 - np.log(ratio.clip(min=1))) / 2  # Chernoff's bound on a chi-square, in nats
        order = np.flatnonzero(self.is_field & (strength > np.log(len(strength))))
        order = order[np.argsort(-strength[order], kind="stable")]
        joining = ~self.is_field
        joining[order[self.sizes[order].cumsum() <= WIDEST]] = True
        return joining

    def _faint(
        self, columns: np.ndarray, centre: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The slopes of these columns under a very heavy penalty, scaled to fit. Also each row's effect without it."""
        pulls, centre = weight[:, None] * target, centre * columns
        slopes = (self.inputs.T @ pulls - np.outer(centre, pulls.sum(0))) * columns[:, None]
        lengths = self.squares @ columns.astype(np.float32) - 2 * self.inputs @ centre + centre @ centre
        effect = self.inputs @ slopes - centre @ slopes - lengths[:, None] * pulls
        scale = max(np.vdot(effect, pulls) / max(np.vdot(effect, weight[:, None] * effect), 1e-12), 0)
        return scale * slopes, scale * effect

    def _inverse(
        self,
        kind: int,
        groups: np.ndarray,
        inputs: np.ndarray,
        weighted: np.ndarray,
        target: np.ndarray,
        weight: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """(XᵀWX + penalties)⁻¹, and the penalties of these groups."""
        gram, moments = (weighted.T @ inputs).astype(np.float64), (weighted.T @ target).astype(np.float64)
        square, sizes, spread = float(weight @ (target**2).sum(1)), self.sizes[groups], self.spread[groups]
        group, penalties = np.repeat(np.arange(len(sizes)), sizes), self.penalties[kind, groups]
        rounds, penalties = 2 if penalties.any() else 6, np.where(penalties > 0, penalties, 10 * spread)
        for remaining in reversed(range(rounds)):
            inverse = np.linalg.inv(gram + np.diag(penalties[group]))
            if not remaining:
                break
            slopes = inverse @ moments
            used = (sizes - penalties * np.bincount(group, inverse.diagonal(), len(sizes))).clip(min=1e-6)
            lengths = np.bincount(group, (slopes**2).sum(1), len(sizes))
            unexplained = max(square - (slopes * moments).sum() - penalties @ lengths, 1e-9)
            noise = unexplained / max(len(target) - used.sum(), 1)
            penalties = (used * noise / lengths.clip(min=1e-12)).clip(0.1 * spread, 1e6 * spread)
        return inverse.astype(np.float32), penalties


def _matrix(bag: Coded, values: int) -> Any:
    """A sparse matrix. SciPy is imported here, since scoring does without it."""
    from scipy import sparse

    rows, slots = np.nonzero(bag.weights)
    return sparse.csr_array((bag.weights[rows, slots], (rows, bag.codes[rows, slots])), (len(bag.codes), values))


def _shrunken_means(matrix: Any, target: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's effect, and each row's sum of effects as found without that row."""
    members = matrix.sign().T
    sums, totals = members @ (target * weight[:, None]), members @ weight
    others = totals[matrix.indices] - np.repeat(weight, np.diff(matrix.indptr))
    best = 0.0, np.zeros_like(sums), np.zeros_like(target)
    for strength in STRENGTHS:
        shares = matrix.copy()
        shares.data /= others + strength
        effect = shares @ sums - (shares.sum(axis=1) * weight)[:, None] * target
        agreement, size = (float(weight @ np.einsum("nk,nk->n", effect, each)) for each in (target, effect))
        scale = min(max(agreement / max(size, 1e-12), 0), 1.5)
        if (gain := scale * (2 * agreement - scale * size)) > best[0]:
            best = gain, scale * sums / (totals + strength)[:, None], scale * effect
    return best[1:]
