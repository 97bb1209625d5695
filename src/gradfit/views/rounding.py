"""Whether coefficients that are rounded for print would still give the model's predictions."""

import numpy as np

from gradfit.model.model import Model

_NOTICEABLE = 1e-3  # of a typical residual
_CANCELLING = 100


def rounding_miss(model: Model, digits: int) -> float:
    """By how much a prediction amid the data would be off. 0 unless large terms cancel, so that the miss would show."""
    line, typical = model.line, model.quality.rmse or 0.0
    terms, parameters = np.append(1.0, line.center), line.parameters
    with np.errstate(all="ignore"):
        if not _CANCELLING * (abs(line.level) + typical) < np.abs(terms * parameters).sum() < np.inf:
            return 0.0
    rounded = np.array([float(f"{value:.{digits}g}") for value in parameters.tolist()])
    miss = abs(float((rounded - parameters) @ terms))
    return miss if miss > max(_NOTICEABLE * typical, 1e-9 * abs(line.level)) else 0.0
