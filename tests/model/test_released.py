"""Models that released versions saved, and what those versions made of them. Each folder is named after a commit."""

import json
from pathlib import Path

import numpy as np
import pytest

import gradfit

RELEASED = [
    pytest.param(path.with_name(f"{name}.json"), expected, id=f"{path.parent.name}-{name}")
    for path in sorted(Path(__file__).with_name("released").glob("*/expected.json"))
    for name, expected in json.loads(path.read_text()).items()
]
WITH_SUMMARY = [case for case in RELEASED if "update" in case.values[1]]


def assert_holds(found, expected, tolerance):
    """Every figure of `expected` is in `found`, which may have gained keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, tolerance)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=0)
    else:
        assert found == expected


@pytest.mark.parametrize(("path", "expected"), RELEASED)
def test_a_released_model_has_the_same_figures_and_predictions(path, expected):
    loaded = gradfit.load(path)
    assert_holds(loaded.to_dict(), expected["to_dict"], 1e-10)
    if json.loads(path.read_text())["version"] == 1:
        assert loaded.newton_steps is None and loaded.to_dict()["newton_steps"] is None
    predictions = np.array(expected["predict"], dtype=float)
    np.testing.assert_allclose(loaded.predict(path.with_name("new.csv")), predictions, rtol=1e-14)


@pytest.mark.parametrize(("path", "expected"), WITH_SUMMARY)
def test_a_released_model_gives_the_same_intervals_and_updates(path, expected):
    loaded, new = gradfit.load(path), path.with_name("new.csv")
    np.testing.assert_allclose(loaded.predict(new, "confidence"), expected["confidence"], rtol=1e-11)
    updated, figures = loaded.update(new).to_dict(), dict(expected["update"])
    if "error_bound" in figures:  # it is made of rounding errors, which differ between processors
        assert updated["error_bound"] < 10 * figures.pop("error_bound")
    assert_holds(updated, figures, 1e-7)


@pytest.mark.parametrize(("path", "expected"), RELEASED)
def test_a_migrated_model_is_saved_whole_in_the_current_version(path, expected, tmp_path):
    gradfit.load(path).save(tmp_path / "again.json")
    old, new = json.loads(path.read_text()), json.loads((tmp_path / "again.json").read_text())
    assert new["version"] == 3
    if old.pop("version") == 1:
        for column in old["plan"]["types"].values():
            assert column.pop("tentative") is False
    if "shared" in old:
        assert old["shared"].pop("version") == 2
    assert_holds(new, old, 0)


def test_a_summary_whose_sizes_would_overflow_is_refused(tmp_path):
    document = json.loads(WITH_SUMMARY[0].values[0].read_text())
    document["kept"]["summary"]["sizes"] = [1e308] * len(document["kept"]["summary"]["sizes"])
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(gradfit.InputError, match="damaged: its summary is out of range"):
        gradfit.load(tmp_path / "model.json")
