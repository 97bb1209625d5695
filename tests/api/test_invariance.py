"""What the data determine does not depend on how they are spelled, ordered, scaled or stored."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import gradfit

FITS = {
    "plain": {},
    "weighted": {"weights": "w"},
    "lasso": {"l1": 0.05},
    "ridge": {"l2": 0.3, "weights": "w"},
    "huber": {"loss": "huber"},
    "quantile": {"loss": "quantile", "quantile": 0.37, "weights": "w"},
}
CLUSTERS = 4


def drawn(seed):
    """A rare level, a few gaps, and a trait that a category determines."""
    draw, rows = np.random.default_rng(seed), 80
    group = np.append(draw.integers(0, 4, rows - 2), [4, 4])
    frame = pd.DataFrame(
        {"trait": draw.normal(size=5)[group], "x": draw.normal(size=rows), "z": draw.normal(size=rows)}
    )
    frame["g"], frame["h"] = np.array(list("abcde"))[group], draw.choice(["off", "on"], rows)
    frame["site"] = [f"s{n}" for n in [*draw.permutation(np.arange(rows - 2) % CLUSTERS), 0, 0]]
    frame["w"] = draw.uniform(0.5, 2, rows)
    frame["y"] = frame.x - frame.z / 2 + draw.normal(size=5)[group] + draw.standard_t(4, rows)
    return frame.assign(z=frame.z.mask(frame.index < 3))


def renamed(frame, draw):
    def spellings(name):
        return dict(zip(frame[name].unique(), draw.permutation(list("pqrst")), strict=False))

    return frame.assign(**{name: frame[name].map(spellings(name)) for name in ("g", "h", "site")})


def stored(frame, path):
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path)
    return path


CHANGES = {
    "renamed": renamed,
    "rows reordered": lambda frame, draw: frame.sample(frac=1, random_state=draw),
    "columns reordered": lambda frame, draw: frame[draw.permutation(frame.columns)],
    "rescaled": lambda frame, draw: frame.assign(z=frame.z * -1e6, trait=frame.trait / 1e4),
}
CONTAINERS = {
    "csv": lambda frame, folder: stored(frame, folder / "table.csv"),
    "parquet": lambda frame, folder: stored(frame, folder / "table.parquet"),
    "polars": lambda frame, folder: pl.from_pandas(frame),
    "lazy": lambda frame, folder: pl.from_pandas(frame).lazy(),
    "dask": lambda frame, folder: dd.from_pandas(frame, 2),
}


def figures(data, frame, options, folds=True):
    """With as many folds as clusters, the folds are fixed."""
    split = {"cluster": "site", "folds": CLUSTERS} if folds else {"features": "trait,x,z,g,h"}
    result = gradfit.fit(
        data, target="y", exclude="w" if folds and "weights" not in options else None, **split, **options
    )
    fit = result.to_dict()
    tests = [fit["inference"]["x"][name] for name in ("std_error", "p")] if fit["inference"] else []
    scores = [fit["cross_validation"][name] for name in ("r_squared", "rmse", "rows_used")] if folds else []
    return [*result.predict(frame.sort_index()), fit["coefficients"]["x"], fit["r_squared"], *tests, *scores]


def same(expected, fit):
    return approx(
        expected, rel=1e-3 if fit == "quantile" else 1e-6, abs=1e-3 if fit == "quantile" else 1e-7, nan_ok=True
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("fit", FITS)
def test_spelling_order_and_scale_change_nothing(fit, seed):
    frame, draw = drawn(seed), np.random.default_rng(seed)
    expected = figures(frame, frame, FITS[fit])
    for name, change in CHANGES.items():
        changed = change(frame, draw)
        assert figures(changed, changed, FITS[fit]) == same(expected, fit), name


@pytest.mark.parametrize("fit", FITS)
def test_the_container_changes_nothing(fit, tmp_path):
    frame = drawn(7)
    for name, contain in CONTAINERS.items():
        folds = name != "dask" or "loss" not in FITS[fit]  # hundreds of passes would take Dask too long
        found = figures(contain(frame, tmp_path), frame, FITS[fit], folds)
        assert found == same(figures(frame, frame, FITS[fit], folds), fit), name
