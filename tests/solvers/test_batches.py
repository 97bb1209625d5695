import numpy as np
import pytest
from scipy import sparse

import gradfit
from gradfit.options import OPTIMIZERS

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(1, size=(23, 3))
Y = X @ [1, -2, 3] + RANDOM.normal(size=23)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        *((X, {"optimizer": name}) for name in OPTIMIZERS),
        (X, {"learning_rate": 0.01, "shuffle": False, "schedule": "inverse-sqrt", "intercept": False}),
        (X, {"learning_rate": 0.01, "cost": "ssr", "l2": 0.3, "weights": RANDOM.uniform(1, 3, 23), "seed": 5}),
        (X, {"l2": 0.3, "cost": "mse", "spread": "sample"}),
        (sparse.csr_array(X * (X > 1)), {"learning_rate": 0.05, "loss": "huber", "huber_delta": 1}),
    ],
)
def test_a_short_run_in_numpy_takes_the_steps_of_the_kernel(x, options, monkeypatch):
    monkeypatch.setattr("gradfit.passes.compiled.LOADING_SECONDS", np.inf)
    short = gradfit.fit(x, Y, batch_size=5, epochs=4, **options).history
    monkeypatch.setattr("gradfit.passes.compiled.LOADING_SECONDS", 0)
    assert gradfit.fit(x, Y, batch_size=5, epochs=4, **options).history.parameters == pytest.approx(
        short.parameters, 1e-11
    )
