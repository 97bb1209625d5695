"""The covariance of the coefficients, of every kind and for every loss: the sandwich H⁻¹ M H⁻¹.

H is the Hessian, and the meat M estimates the variance of the gradient from the rows' scores. The kinds differ only in
which scores they let be correlated, and in their factors for small samples.
"""

from functools import partial, reduce

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats
from gradfit.errors import InputError
from gradfit.messages import Note, counted, option
from gradfit.passes.block import Block
from gradfit.passes.clusters import ClusterSums, Repeats, pair_keys
from gradfit.passes.scores import LaggedProducts, LeveragedProducts, Scores, TwoWaySums, cluster_sums, products
from gradfit.passes.stream import Stream
from gradfit.passes.timeline import Timeline

_NEGLIGIBLE = 1e-13  # of the meat's largest eigenvalue, or of the classical variance
_NEGLIGIBLE_DIFFERENCE = 1e-10  # of two ways, where the descent's own error counts in full and not as its square
_INDEFINITE = Note(
    "indefinite-covariance",
    "The two-way covariance gave some combination of the coefficients a negative variance, as happens with few "
    "clusters. Its negative eigenvalues were set to zero, which can only widen the errors.",
    warn=True,
)


class Covariance(Struct, frozen=True):
    root: Floats  # the covariance of θ is root @ rootᵀ
    test_df: int
    clusters: tuple[int, ...] = ()  # how many there are of each kind
    lags: int | None = None
    notes: tuple[Note, ...] = ()


def covariance(
    kind: str,
    scores: Scores,
    rows: Stream[Block] | None,
    count: int,
    freedom: int,
    sigma: float,
    lags: int | None,
    timeline: Timeline | None = None,
) -> Covariance:
    """For `count` rows, `freedom` residual degrees of freedom, and the residual standard deviation `sigma`.

    With "cluster", each block's `clusters` has a key for each row, or two columns of whole numbers.
    """
    if kind == "classical" or not sigma:
        return Covariance(scores.factor * sigma, freedom)
    assert rows is not None
    clusters: tuple[int, ...] = ()
    if kind == "hc1":
        meat = rows.map(partial(products, scores=scores)).reduce(np.add) * (count / freedom)
    elif kind in ("hc2", "hc3"):
        meat = _by_leverage(rows, scores, kind)
    elif kind == "hac":
        lagged = _by_lag(rows, scores, count, lags, timeline)
        lags = lagged.lags
        meat = lagged.products * (count / freedom / (lags + 1))
    else:
        meat, clusters = _by_cluster(rows, scores)
        if (fewest := min(clusters)) < 2:
            raise InputError(f"{option('cluster')} puts all the rows in one cluster; it takes at least two.")
        meat, freedom = meat * (fewest / (fewest - 1) * (count - 1) / freedom), fewest - 1
    # Whitened, the meat has no units: neither its rank nor its repair depends on how the columns were measured.
    values, vectors = np.linalg.eigh(meat)
    share = _NEGLIGIBLE_DIFFERENCE if len(clusters) == 2 else _NEGLIGIBLE
    if kind == "hc1" and not scores.ill_conditioned:  # whitening the products magnifies their rounding
        share = max(share, 32 * UNIT * scores.norm**2)
    noise = share * values.max(initial=(sigma / scores.unit) ** 2)
    root = scores.factor @ (vectors * (np.sqrt(values * (values > noise)) * scores.unit))
    robust, classical = (np.abs(part).max(axis=1, initial=0.0) for part in (root, scores.factor * sigma))
    root[robust < share**0.5 * classical] = 0.0
    indefinite = len(clusters) == 2 and values.min(initial=0.0) < -10 * noise
    return Covariance(root, freedom, clusters, lags, (_INDEFINITE,) if indefinite else ())


def _by_leverage(rows: Stream[Block], scores: Scores, kind: str) -> Floats:
    """MacKinnon and White (1985): a row draws the line toward itself, so its residual is scaled back up."""
    of = partial(LeveragedProducts.of, scores=scores, power=1 if kind == "hc2" else 2)
    found = rows.map(of).reduce(LeveragedProducts.merge)
    if found.sole_rows:
        raise InputError(
            f"{kind.upper()} errors are undefined here: {counted(found.sole_rows, 'row')} alone determine a "
            f"coefficient, as the only row of a level does. Use {option('std_errors', 'hc1')}."
        )
    return found.products


def _by_lag(
    rows: Stream[Block], scores: Scores, count: int, lags: int | None, timeline: Timeline | None
) -> LaggedProducts:
    """Without a timeline, each row is a period."""
    if timeline is None:
        of = partial(LaggedProducts.of, scores=scores, lags=_checked_lags(lags, count, "row"))
        return rows.map(of).reduce(LaggedProducts.merge)
    series = timeline.series(rows, scores.all)
    lags = _checked_lags(lags, series.span, "period")
    return reduce(LaggedProducts.merge, (LaggedProducts.of_rows(part, lags) for part in series.with_gaps(lags)))


def _checked_lags(lags: int | None, count: int, unit: str) -> int:
    """By default, the rule of Newey and West (1994)."""
    if lags is None:
        return min(int(4 * (count / 100) ** (2 / 9)), count - 1)
    if lags >= count:
        raise InputError(f"{option('lags', lags)} is too many for {counted(count, unit)}. Use fewer lags than {unit}s.")
    return lags


def _first_pass(block: Block, scores: Scores) -> ClusterSums | Repeats:
    """One way needs no other pass. Two ways must first know which of their pairs have several rows."""
    if block.clusters.ndim == 1:
        return cluster_sums(block, scores, [block.clusters])[0]
    return Repeats.of(pair_keys(block.clusters))


def _by_cluster(rows: Stream[Block], scores: Scores) -> tuple[Floats, tuple[int, ...]]:
    """Two ways add up, less the pairs of rows that both count (Cameron, Gelbach and Miller, 2011)."""
    found = rows.map(partial(_first_pass, scores=scores)).reduce(_merged)
    if isinstance(found, ClusterSums):
        return found.sums.T @ found.sums, (len(found.keys),)
    both = rows.map(partial(TwoWaySums.of, scores=scores, repeated=found.repeated)).reduce(TwoWaySums.merge)
    first, second, pairs = (way.sums for way in both.ways)
    return first.T @ first + second.T @ second - pairs.T @ pairs - both.lone, (len(first), len(second))


def _merged(first: ClusterSums | Repeats, second: ClusterSums | Repeats) -> ClusterSums | Repeats:
    return first.merge(second)  # type: ignore[arg-type]
