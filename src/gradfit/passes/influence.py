"""The pass behind robust standard errors and diagnostics: each row's residual and leverage."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.arrays import Floats, Indexes
from gradfit.passes.block import Block
from gradfit.passes.stream import merge_pairwise

MOST_INFLUENTIAL = 5
_SOLE = 1 - 1e-9  # a row with this leverage fixes a coefficient alone, and has no residual to learn from


@dataclass(frozen=True)
class Influence:
    """For a row, e = √w r is its residual and q its whitened [1, x], so that its leverage is h = ‖q‖²."""

    meat: Floats  # Σ e² q qᵀ; for HC3, each e is first divided by 1 − h
    clusters: Any  # their keys, in order
    cluster_sums: Floats  # Σ e q in each
    sole_rows: int
    ends: tuple[float, float]  # the first and the last e
    differences: float  # Σ (e − the e before)²
    top_rows: Indexes
    top: Floats  # for those rows: e²h / (1 − h)², h and r

    def merge(self, other: "Influence") -> "Influence":
        keys, sums = np.concatenate([self.clusters, other.clusters]), np.vstack([self.cluster_sums, other.cluster_sums])
        rows, top = np.concatenate([self.top_rows, other.top_rows]), np.vstack([self.top, other.top])
        best = np.argsort(-top[:, 0], kind="stable")[:MOST_INFLUENTIAL]
        return Influence(
            self.meat + other.meat,
            *_by_key(keys, sums),
            self.sole_rows + other.sole_rows,
            (self.ends[0], other.ends[1]),
            self.differences + other.differences + (other.ends[0] - self.ends[1]) ** 2,
            rows[best],
            top[best],
        )


def _by_key(keys: Any, values: Floats) -> tuple[Any, Floats]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return distinct, np.add.reduceat(values[order], starts) if len(keys) else values


def influence(block: Block, center: Floats, theta: Floats, whitening: Floats, kind: str) -> Influence:
    """`whitening` takes √w [1, x − center] to q. θ may be scaled, with its last entry for the target, to scale r."""
    parts = []
    for part, z in block.shifted(center, max(256, 2**19 // len(theta))):
        root = np.sqrt(part.weighted(z[:, 0]))
        r, q = z @ theta, z[:, :-1] @ whitening * root[:, None]
        e, h = r * root, np.einsum("ij,ij->i", q, q)
        deleted = np.where(h < _SOLE, e / (1 - np.minimum(h, _SOLE)), 0.0)
        scores, cook = q * (deleted if kind == "hc3" else e)[:, None], deleted**2 * h
        best = np.argpartition(-cook, min(MOST_INFLUENTIAL, len(cook) - 1))[:MOST_INFLUENTIAL]
        best = best[np.argsort(-cook[best], kind="stable")]
        keys, sums = _by_key(part.clusters, scores) if kind == "cluster" else (np.empty(0), scores[:0].copy())
        parts.append(
            Influence(
                scores.T @ scores,
                keys,
                sums,
                int(np.count_nonzero(h >= _SOLE)),
                (float(e[0]), float(e[-1])),
                float(np.diff(e) @ np.diff(e)),
                part.numbers[best],
                np.column_stack([cook[best], h[best], r[best]]),
            )
        )
    return merge_pairwise(parts, Influence.merge) or parts[0]
