"""A model's parameters on standardized columns."""

import numpy as np

from gradfit.arrays import Floats
from gradfit.model.model import Model
from gradfit.objectives.scaling import Scaling


def standardized_parameters(model: Model) -> Floats | None:
    """The prediction at the columns' means, and then each slope times its column's spread."""
    if (held := model.descent.standardized_parameters) is not None:
        return np.array(held, float)
    if model.kept is None or model.absorbed is not None:  # whose summary is of the demeaned columns
        return None
    scaling, line = Scaling.of(model.kept.summary.moments, model.plan.intercept), model.line
    level = line.level + (scaling.x_center - line.center) @ line.slopes
    return np.append(level, np.where(scaling.constant, 0.0, line.slopes * scaling.x_scale))
