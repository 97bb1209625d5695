"""A loss's own `derivative` and `curvature`, called from a kernel. The loss travels there as a NumPy record."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numba.extending import overload

from gradfit.descent.losses import LOSSES, Loss


def as_record(loss: Loss) -> Any:
    """The loss's fields, after one that is named for the loss: so each loss compiles to kernels of its own."""
    fields = {f"{loss.name} loss": 0.0, **asdict(loss)}
    return np.rec.array([tuple(fields.values())], [(name, float) for name in fields])[0]


def _kind(names: Any) -> Any:
    return LOSSES[names[0].removesuffix(" loss")]


def derivative(loss: Any, eta: float, y: float = 0.0) -> float:
    return float(_kind(loss.dtype.names).derivative(loss, eta, y))


def curvature(loss: Any, eta: float, y: float = 0.0) -> float:
    return float(_kind(loss.dtype.names).curvature(loss, eta, y))


_OPTIONS = {"strict": False, "jit_options": {"error_model": "numpy"}}
overload(derivative, **_OPTIONS)(lambda loss, eta, y=0.0: _kind(loss.dtype.names).derivative)
overload(curvature, **_OPTIONS)(lambda loss, eta, y=0.0: _kind(loss.dtype.names).curvature)
