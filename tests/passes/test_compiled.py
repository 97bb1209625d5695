"""The kernels are used only when they repay their wait, change nothing beyond the bound, and never stop a fit."""

import os
import runpy
import subprocess
import sys

import numpy as np
import pytest
from oracle import correlated, parameters
from pytest import approx
from scipy import sparse

import gradfit
from gradfit.passes import compiled

DOUBLE = """
from gradfit.passes.compiled.compiler import kernel

@kernel(reorder=False)
def double(x):
    return 2 * x
"""
FITS = """
import sys, numpy as np, gradfit, gradfit.passes.compiled
from scipy import sparse
gradfit.passes.compiled.LOADING_SECONDS = float(sys.argv[1])
x = np.random.default_rng(0).normal(size=(250_000, 10))
y = 2 * x[:, 0] + np.sin(np.arange(len(x)))
fits = gradfit.fit(x, y), gradfit.fit(sparse.csr_array(x[:5000]), y[:5000], loss="huber")
fits += (gradfit.fit(x[:5000], y[:5000], batch_size=50, epochs=5),)
print(*(round(fit.coefficients[0], 1) for fit in fits), "numba" in sys.modules)
"""


def test_a_kind_of_work_earns_its_kernel_and_keeps_it(monkeypatch):
    monkeypatch.setattr(compiled, "LOADING_SECONDS", 1.0)
    assert [compiled.repays("a", 0.4) for _ in range(4)] == [False, False, True, True]
    assert (compiled.repays("b", 0.4), compiled.repays("c", 5.0)) == (False, True)


@pytest.mark.parametrize(("seconds", "environment"), [(compiled.LOADING_SECONDS, {}), (0, {"NUMBA_DISABLE_JIT": "1"})])
def test_ordinary_fits_and_those_without_the_compiler_load_no_numba(seconds, environment):
    command = [sys.executable, "-c", FITS, str(seconds)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.stdout.split() == ["2.0", "2.0", "2.0", "False"], done.stderr


@pytest.mark.parametrize(
    "options", [{}, {"loss": "huber"}, {"cluster": np.arange(60_000) % 50}, {"batch_size": 20_000}]
)
@pytest.mark.parametrize("choice", [False, True])
def test_the_option_settles_whether_kernels_run_whatever_came_before(monkeypatch, choice, options):
    x, y = correlated(np.random.default_rng(0), 60_000, 5)
    answers, repays = [], compiled.repays
    monkeypatch.setattr(compiled, "repays", lambda *work: answers.append(repays(*work)) or answers[-1])
    fits = []
    for seconds in (np.inf, 0):
        monkeypatch.setattr(compiled, "LOADING_SECONDS", seconds)
        fits.append(gradfit.fit(x, y, compiled=choice, **options).to_dict())
    assert any(answers) == choice
    assert fits[0] == fits[1]


def test_streamed_mini_batches_run_without_the_compiler():
    script = """
import numpy as np, gradfit, gradfit.solvers.textbook
gradfit.solvers.textbook.LARGE_CELLS = 0
print(gradfit.fit(np.arange(40), 2 * np.arange(40), batch_size=4).coefficients.round(2))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}
    )
    assert done.stdout.split() == [b"[2.]"], done.stderr


@pytest.mark.parametrize("damage", ["cut index", "cut data", "unwritable"])
def test_a_damaged_cache_only_costs_a_compilation(tmp_path, damage):
    (source := tmp_path / "doubling.py").write_text(DOUBLE)
    assert runpy.run_path(str(source))["double"](2.0) == 4
    (path,) = tmp_path.glob("*/*.nbi" if damage == "cut index" else "*/*.nbc")
    if damage == "unwritable":
        path.unlink()
        path.mkdir()
    else:
        path.write_bytes(path.read_bytes()[:30])
    assert runpy.run_path(str(source))["double"](3.0) == 6


@pytest.mark.parametrize("options", [{"l2": 0.01}, {"loss": "huber"}], ids=str)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_numpy_and_the_kernels_agree(monkeypatch, form, options):
    x, y = correlated(np.random.default_rng(0), 300, 5)
    x[:, 0], x[::3, 1:], weights = x[:, 0] + 1e9, 0, 1 + np.arange(300) % 3
    monkeypatch.setattr("gradfit.routes.SPARSE_SUMMARY_WIDTH", 2000 if "loss" in options else 2)
    monkeypatch.setattr("gradfit.passes.compiled.LEAST_SECONDS", 0)
    fits = []
    for seconds in (np.inf, 0):
        monkeypatch.setattr(compiled, "LOADING_SECONDS", seconds)
        fits.append(gradfit.fit(form(x), y, weights=weights, **options))
    assert parameters(fits[0]) == approx(parameters(fits[1]), rel=1e-8)
