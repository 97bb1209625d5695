"""Rows in memory, streamed, added later or spread over Dask workers give the same fit."""

import os
import signal
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from oracle import Exact, codes, correlated, parameters
from pytest import approx

import gradfit
from gradfit.tables import Table


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": range(600), "t": 1.6e12 + 500.0 * np.arange(600), "a": random.normal(size=600).round(3)}
    )
    table["g"] = [*random.choice(["north", "south"], 590), *["east"] * 10]  # the baseline arrives last
    table["w"] = random.integers(1, 4, 600).astype(float)
    return table.assign(y=(table.index / 50 + 2 * table.a + (table.g == "south") + random.normal(size=600)).round(4))


def exact(frame):
    return Exact(np.column_stack([frame.t, frame.a, frame.g == "north", frame.g == "south"]), frame.y, frame.w)


def as_files(frame, folder, cuts=(200, 200, 450), suffixes=(".csv", ".parquet", ".csv.gz", ".parquet")):
    """Each file has its columns in another order, and one has no rows."""
    paths = []
    for number, (rows, suffix) in enumerate(zip(np.split(np.arange(len(frame)), cuts), suffixes, strict=True)):
        part, path = frame.iloc[rows][np.roll(frame.columns, number)], folder / f"part{number}{suffix}"
        part.to_parquet(path) if suffix == ".parquet" else part.to_csv(path, index=False)
        paths.append(path)
    return paths


@pytest.fixture
def streamed(monkeypatch):
    """Treat every table as too large to hold, and count the times that it is read to its end."""
    monkeypatch.setattr("gradfit.tables.table.is_small", lambda size, columns: False)
    monkeypatch.setattr("gradfit.sources.tables.HELD_CELLS", 0)
    monkeypatch.setattr("gradfit.routes.SMALL_CELLS", 0)
    reads, batches = [], Table.batches

    def counted(*arguments, **options):
        yield from batches(*arguments, **options)
        reads.append(1)

    monkeypatch.setattr(Table, "batches", counted)
    return reads


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_level_first_met_in_the_last_file_costs_one_more_read(frame, tmp_path, streamed):
    result = gradfit.fit(as_files(frame, tmp_path), target="y", weights="w")
    assert result.terms == ["t", "a", "g[north]", "g[south]"] and len(streamed) == 2
    assert exact(frame).error_of(result) <= result.error_bound <= 1e-9


def test_an_ordinary_table_is_read_once_even_with_folds(frame, tmp_path, streamed):
    gradfit.fit(as_files(frame[:590], tmp_path), target="y", folds=5)
    assert len(streamed) == 1


OPTIONS = [
    {"l1": 0.05, "l2": 0.01},
    {"l1": "cv"},
    {"loss": "huber"},
    {"loss": "quantile", "quantile": 0.3},
    {"std_errors": "hc3", "diagnostics": True, "holdout": 0.25},
    {"cluster": "g", "folds": 3},
    {"optimizer": "momentum", "steps": 20},
]


def assert_same(result, expected):
    ours, theirs = result.to_dict(), expected.to_dict()
    assert ours["coefficients"] == approx(theirs["coefficients"], rel=1e-4 if ours["loss"] == "quantile" else 1e-8)
    for key in {"holdout", "cross_validation"} & theirs.keys():
        figures = ("r_squared", "rmse", "rows_used", "rows_unscored")
        assert [ours[key][name] for name in figures] == approx([theirs[key][name] for name in figures], rel=1e-8)
    if theirs["inference"]:
        assert ours["inference"]["a"] == approx(theirs["inference"]["a"], rel=1e-6)
    if "diagnostics" in theirs:
        assert [row["row"] for row in ours["diagnostics"]["influential"]] == [
            row["row"] for row in theirs["diagnostics"]["influential"]
        ]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_streamed_fits_agree_with_fits_in_memory(frame, tmp_path, request, options):
    expected = gradfit.fit(frame, target="y", weights="w", **options)
    request.getfixturevalue("streamed")
    assert_same(gradfit.fit(as_files(frame, tmp_path), target="y", weights="w", **options), expected)


def test_what_the_first_file_suggests_is_checked_against_the_rest(frame, tmp_path, request):
    late = frame.assign(
        id=frame.id % 300, b=frame.t.mask(frame.index < 200) % 7, shop=[f"shop {n % 200}" for n in range(600)]
    )
    expected = gradfit.fit(late, target="y")
    assert {"id", "b", "b[missing]", "shop[shop 7]"} <= set(expected.terms)
    request.getfixturevalue("streamed")
    assert gradfit.fit(as_files(late, tmp_path), target="y").to_dict()["coefficients"] == approx(
        expected.to_dict()["coefficients"]
    )


def test_streamed_mini_batches_span_the_files(frame, tmp_path, streamed):
    result = gradfit.fit(as_files(frame.sample(frac=1, random_state=0), tmp_path), target="y", batch_size=7)
    assert result.r_squared == approx(gradfit.fit(frame, target="y").r_squared, abs=1e-4)


def test_files_whose_columns_differ_are_named(frame, tmp_path):
    paths = as_files(frame, tmp_path)
    frame.drop(columns="a").to_csv(tmp_path / "odd.csv", index=False)
    with pytest.raises(gradfit.InputError, match=r"odd\.csv.*lacks 'a'"):
        gradfit.fit([*paths, tmp_path / "odd.csv"], target="y")


@pytest.mark.parametrize("cuts", [(300,), (20, 21, 595), (599,)])
def test_updates_equal_a_fit_on_all_the_rows(frame, tmp_path, cuts):
    first, *later = (frame.iloc[rows] for rows in np.split(np.arange(600), cuts))
    result = gradfit.fit(first, target="y", weights="w", keep_summary=True)
    for part in later:
        result.save(tmp_path / "model.json")
        result = gradfit.load(tmp_path / "model.json").update(part[part.columns[::-1]])
    assert exact(frame).error_of(result) <= result.error_bound <= 1e-9 and result.rows_read == 600
    assert_same(result, gradfit.fit(frame, target="y", weights="w"))


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ a*g*C(w)"},
        {"formula": "y ~ 0 + g + a:g"},
        {"formula": "y ~ a + I(2*a) + g"},
        {"formula": "y ~ b + b^2 + c + g", "missing": "fill"},
        {"formula": "y ~ a + g + t", "l1": 0.02, "bounds": {"a": (None, 1)}},
    ],
    ids=str,
)
def test_updates_follow_new_baselines_and_new_means(frame, options):
    gappy = frame.assign(b=frame.a.mask(frame.index % 7 == 0), c=frame.w.mask(frame.index > 580))
    updated, expected = gradfit.fit(gappy[:300], **options).update(gappy[300:]), gradfit.fit(gappy, **options)
    assert updated.terms == expected.terms
    assert parameters(updated) == approx(parameters(expected), rel=1e-8, abs=1e-10)


def test_arrays_update_too_and_a_collinear_column_can_come_free():
    x, y = correlated(np.random.default_rng(1), 40, 3)
    x[:20, 2] = x[:20, 0]
    first = gradfit.fit(x[:20], y[:20])
    result = first.update(x[20:], y[20:])
    assert "collinear-column" in codes(first) and Exact(x, y).error_of(result) <= result.error_bound


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "keep_summary"),
        ({"loss": "huber"}, "huber loss"),
        ({"l2": "cv", "keep_summary": True}, "cross-validated"),
        ({"learning_rate": 0.01, "steps": 3, "keep_summary": True}, "automatic"),
        ({"degree": 8, "keep_summary": True}, "ill-conditioned"),
    ],
)
def test_an_update_that_could_not_equal_a_fit_is_refused(tmp_path, options, reason):
    table = {"x": np.linspace(1, 2, 30), "y": np.sin(np.arange(30))}
    gradfit.fit(table, **options).save(tmp_path / "model.json")
    with pytest.raises(gradfit.InputError, match=reason):
        gradfit.load(tmp_path / "model.json").update(table)


def test_an_update_withholds_robust_errors_and_gives_no_classical_ones_in_their_place(frame):
    result = gradfit.fit(frame[:200], formula="y ~ a", cluster="w")
    for rows in (frame[200:400], frame[400:]):
        result = result.update(rows)
        assert result.to_dict()["inference"] is None and "inference-withheld" in codes(result)
    assert result.coefficients == approx([np.polyfit(frame.a, frame.y, 1)[0]])


def partitioned(frame):
    return dd.from_map(
        lambda rows: frame.iloc[rows[0] : rows[1]], [(0, 0), (0, 200), (200, 200), (200, 600)], meta=frame[:0]
    )


def test_dask_frames_files_and_arrays_stay_within_their_bounds(frame, tmp_path, client):
    design = np.column_stack([frame.t, frame.a, frame.g == "north", frame.g == "south"])
    arrays = da.from_array(design, ((250, 0, 350), (2, 2))), da.from_array(frame.y.to_numpy(), 170)
    for result in (
        gradfit.fit(partitioned(frame), target="y", weights="w"),
        gradfit.fit(as_files(frame, tmp_path), target="y", weights="w", dask=client.scheduler.address),
        gradfit.fit(*arrays, weights=frame.w.to_numpy()),
    ):
        assert exact(frame).error_of(result) <= result.error_bound <= 1e-9
        assert result.workings.sample is None
    assert result.score(*arrays).rmse == approx(np.mean((result.predict(design) - frame.y) ** 2) ** 0.5)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_dask_fits_agree_with_fits_in_memory(frame, client, options):
    expected = gradfit.fit(frame, target="y", weights="w", **options)
    assert_same(gradfit.fit(partitioned(frame), target="y", weights="w", **options), expected)


def test_bad_input_on_a_worker_is_the_usual_error(frame, client):
    with pytest.raises(gradfit.InputError, match=r"row 6 of partition 3.*negative"):
        gradfit.fit(partitioned(frame.assign(w=frame.w.mask(frame.index == 205, -1))), target="y", weights="w")
    with pytest.raises(gradfit.InputError, match="NaN in row 4, column 1"):
        gradfit.fit(da.from_array(np.array([1, 2, 3, np.nan]), 2), [1, 2, 3, 4])


def test_a_worker_that_is_killed_during_a_fit_does_not_change_the_answer(frame, tmp_path, client):
    marker = tmp_path / "killed"

    def load(start):
        if start == 400 and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.01)
        return frame.iloc[start : start + 100]

    result = gradfit.fit(dd.from_map(load, range(0, 600, 100), meta=frame[:0]), target="y", weights="w")
    assert int(marker.read_text()) != os.getpid()
    assert exact(frame).error_of(result) <= result.error_bound <= 1e-9


def test_a_cluster_of_our_own_leaves_the_environment_as_it_was(frame, tmp_path, monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    before = dict(os.environ)
    result = gradfit.fit(as_files(frame, tmp_path), target="y", weights="w", dask="local", threads=1)
    assert dict(os.environ) == before
    assert exact(frame).error_of(result) <= result.error_bound <= 1e-9
