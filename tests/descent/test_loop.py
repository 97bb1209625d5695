import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from gradfit.descent import history, loop
from gradfit.descent.history import Recorder
from gradfit.descent.linear import MeanLoss
from gradfit.descent.loop import Point, Reason, descend
from gradfit.descent.rules import Optimizer

THREE = MeanLoss(np.array([[1.0, 1], [1, 2], [1, 4]]), np.array([2.0, 4, 7]))
START = THREE.at(np.zeros(2))


class GivesUp:
    def start(self, point):
        return 0

    def step(self, objective, point, state):
        return None if state == 2 else (objective.at(point.theta + 0.1), state + 1)


def test_one_step_is_the_one_worked_by_hand():
    outcome = descend(THREE, Optimizer(0.03), START, steps=1)
    assert outcome.point.theta == approx([0.13, 0.38])
    assert (outcome.steps, outcome.reason) == (1, Reason.OUT_OF_STEPS)


def test_it_finishes_at_the_first_point_that_passes_the_test():
    seen = []
    outcome = descend(THREE, Optimizer(0.01), START, 1000, lambda point: point.cost < 1, seen.append)
    assert (outcome.reason, outcome.steps) == (Reason.FINISHED, len(seen))
    assert [point.cost < 1 for point in seen[-2:]] == [False, True]


def test_a_start_that_passes_takes_no_step_and_the_last_allowed_step_may_finish():
    assert descend(THREE, Optimizer(0.01), START, 5, lambda _: True).steps == 0
    assert descend(THREE, Optimizer(0.01), START, 1, lambda point: point is not START).reason == Reason.FINISHED


def test_a_rule_that_finds_no_way_on_has_stalled():
    outcome = descend(THREE, GivesUp(), START, 10)
    assert (outcome.steps, outcome.reason, list(outcome.point.theta)) == (2, Reason.STALLED, [0.2, 0.2])


def test_a_cost_above_the_ceiling_has_diverged_once_the_trend_shows():
    outcome = descend(THREE, Optimizer(1.0), START, 10, ceiling=START.cost)
    assert (outcome.steps, outcome.reason) == (3, Reason.DIVERGED)


def test_an_overflow_ends_at_the_last_finite_point():
    outcome = descend(THREE, Optimizer(1e100), START, 10)
    assert (outcome.steps, outcome.reason) == (1, Reason.DIVERGED) and np.isfinite(outcome.point.cost)


def test_the_folder_runs_on_its_own_with_numpy_alone(tmp_path):
    shutil.copytree(Path(loop.__file__).parent, tmp_path / "descent")
    script = """
import importlib, pkgutil, sys, numpy as np
before = set(sys.modules)
import descent
for module in pkgutil.walk_packages(descent.__path__, "descent."):
    importlib.import_module(module.name)
cost = descent.linear.MeanLoss(np.array([[1.0, 1], [1, 2], [1, 4]]), np.array([2.0, 4, 7]))
print(*descent.loop.descend(cost, descent.rules.Optimizer(0.1), cost.at(np.zeros(2)), 2000).point.theta.round(6))
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"})
"""
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ["0.5", "1.642857", "descent"]


@pytest.mark.parametrize(("steps", "stride"), [(0, 1), (49, 1), (50, 2), (20_001, 512)])
def test_the_history_keeps_evenly_spaced_steps_and_the_last(monkeypatch, steps, stride):
    monkeypatch.setattr(history, "MEMORY_LIMIT", 50 * 3 * 8)
    recorder = Recorder(1, lambda thetas: 2 * thetas, cost_unit=3.0)
    for step in range(steps + 1):
        recorder.add(Point(np.array([float(step)]), step, np.zeros(1)))
    kept = recorder.history()
    assert list(kept.step) == sorted({*range(0, steps, stride), steps})
    assert list(kept.cost) == list(3 * kept.step) and list(kept.parameters[:, 0]) == list(2 * kept.step)
