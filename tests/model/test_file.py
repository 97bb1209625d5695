import json
import os
import pickle
import random
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

import gradfit
from gradfit.model.groups import Groups
from gradfit.model.model import Model


@pytest.fixture(scope="module")
def frame():
    draw = np.random.default_rng(0)
    table = pd.DataFrame(
        {"t": 1.6e12 + draw.uniform(0, 1e4, 40), "a": draw.uniform(1, 9, 40), "g": draw.choice(["one", "two"], 40)}
    )
    return table.assign(y=draw.uniform(1, 2, 40), a=table.a.mask(table.index < 3))


RICH = {
    "formula": "log(y) ~ t + sqrt(a) + g + t:g",
    "missing": "fill",
    "keep_summary": True,
    "diagnostics": True,
    "folds": 3,
}


@pytest.mark.parametrize(
    "options",
    [
        RICH,
        {"target": "y", "l1": 0.01, "bounds": {"a": (None, 1)}, "holdout": 0.2},
        {"target": "y", "loss": "quantile"},
        {"target": "y", "optimizer": "adam", "steps": 9},
    ],
    ids=["rich", "penalized", "quantile", "textbook"],
)
def test_a_loaded_model_is_the_same_to_the_last_bit(frame, tmp_path, options):
    result = gradfit.fit(frame, **options)
    result.save(tmp_path / "model.json")
    loaded = gradfit.load(tmp_path / "model.json")
    assert loaded.predict(frame).tobytes() == result.predict(frame).tobytes()
    assert (loaded.to_dict(), str(loaded)) == (result.to_dict(), str(result))
    assert loaded.predict(frame[7:8])[0] == result.predict(frame)[7]


def test_a_model_in_format_version_1_still_opens_whole():
    loaded = gradfit.load(Path(__file__).with_name("version-1.json"))
    assert loaded.predict({"x": 3, "g": "b"}, "prediction")[0, 0] == pytest.approx(17)
    assert loaded.update({"x": [3], "g": ["b"], "y": [17]}).to_dict()["coefficients"] == pytest.approx(
        {"x": 2, "g[b]": 10}
    )


def test_cross_products_are_saved_only_on_request(frame, tmp_path):
    gradfit.fit(frame, target="y").save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert "products" not in text and repr(float(frame.t[5])) not in text
    with pytest.raises(gradfit.InputError, match="keep_summary"):
        gradfit.load(tmp_path / "model.json").predict(frame, "confidence")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "not a gradfit model"),
        (lambda text: '{"a": 1}', "not a gradfit model"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "newer gradfit"),
        (lambda text: text.replace('"version": 3', '"version": 0'), "version is unknown"),
        (lambda text: '{"format": "gradfit-model", "version": 1}', "damaged"),
        (lambda text: text.replace('"sqrt"', '"eval"'), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"intercept": 1.0}), "damaged"),
        (lambda text: '{"a":' * 100_000, "damaged"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_message(frame, tmp_path, change, message):
    path = tmp_path / "model.json"
    gradfit.fit(frame, **RICH).save(path)
    path.write_text(change(path.read_text()))
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.load(path)


def test_randomly_damaged_files_never_raise_anything_else(frame, tmp_path):
    path, draw, refused = tmp_path / "model.json", random.Random(0), 0
    gradfit.fit(frame, **RICH).save(path)
    text = path.read_text()
    for _ in range(600):
        document = holder = json.loads(text)
        key = draw.choice([*document, "plan", "plan", "plan", "kept", "kept"])
        while holder[key] and isinstance(holder[key], dict | list) and draw.random() < 0.85:
            holder = holder[key]
            key = draw.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if draw.random() < 0.2:
            del holder[key]
        else:
            holder[key] = draw.choice(
                [None, 0, -1, 1e308, 10**30, "", "a", "g", "label", "date", "empty", [], {}, [[]], True]
            )
        path.write_text(json.dumps(document))
        try:
            loaded = gradfit.load(path)
            assert json.dumps(loaded.to_dict(), allow_nan=False) and str(loaded)
            loaded.predict(frame, "prediction"), loaded.score(frame), loaded.update(frame)
        except gradfit.InputError:
            refused += 1
    assert refused > 300


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(frame, tmp_path, monkeypatch, failure):
    path = tmp_path / "model.json"
    path.write_text("old")

    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((gradfit.InputError, KeyboardInterrupt)):
        gradfit.fit(frame, target="y").save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_model_is_not_saved_over_its_data(write):
    path = write("x,y\n1,2\n2,4\n4,7\n")
    with pytest.raises(gradfit.InputError, match="is an input"):
        gradfit.fit(path).save(path)
    assert path.read_text().startswith("x,y")


def fields_in(kind):
    """The path to each field of the records that are nested in `kind`."""
    found, waiting = {}, [("", msgspec.inspect.type_info(kind))]
    for path, info in waiting:
        if hasattr(info, "fields") and path.count("arguments") < 2:
            found[path] = {field.name for field in info.fields}
            waiting += [(f"{path}.{field.name}", field.type) for field in info.fields]
        inner = [getattr(info, name, None) for name in ("item_type", "value_type")]
        waiting += [(path, part) for part in (*inner, *getattr(info, "types", ())) if part is not None]
    return {f"{path}.{name}" for path, names in found.items() for name in names}


def test_no_key_of_the_file_comes_or_goes_unnoticed():
    """The records are the file's layout, so renaming a field would orphan every saved model."""
    of_groups = {name for name in fields_in(Groups) if not name.startswith((".shared.", ".apart."))}
    assert sorted(fields_in(Model) | of_groups) == Path(__file__).with_name("layout.txt").read_text().split()


def test_a_file_has_a_place_for_every_field_of_a_model(frame, tmp_path):
    gradfit.fit(frame, **RICH).save(path := tmp_path / "model.json")
    line = {"intercept", "coefficients", "level", "center"}
    assert json.loads(path.read_text()).keys() ^ set(Model.__struct_fields__) == {"format", "version", "line", *line}


@pytest.mark.parametrize("place", ["inference", "plan/missing", "plan/types/g/style", "version", "coefficients"])
def test_a_file_that_lacks_a_part_is_refused(frame, tmp_path, place):
    gradfit.fit(frame, **RICH).save(path := tmp_path / "model.json")
    document = holder = json.loads(path.read_text())
    *outer, last = place.split("/")
    for key in outer:
        holder = holder[key]
    del holder[last]
    path.write_text(json.dumps(document))
    with pytest.raises(gradfit.InputError, match=r"damaged.*missing"):
        gradfit.load(path)


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("objective", "l2", -1),
        ("inference", "residual_sd", 1e308),
        ("inference", "f_statistic", -1),
        ("inference", "residual_df", 10**400),
        ("quality", "rows_used", -1),
    ],
)
def test_a_number_that_no_fit_gives_is_named(frame, tmp_path, part, name, value):
    gradfit.fit(frame, **RICH).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document[part][name] = value
    path.write_text(json.dumps(document))
    with pytest.raises(gradfit.InputError, match=f"damaged.*{name}"):
        gradfit.load(path)


@pytest.mark.parametrize(
    "options",
    [{}, {"learning_rate": 0.01, "steps": 5}, {"loss": "huber"}, {"l2": "cv"}, {"by": "g"}, {"absorb": "g"}],
    ids=str,
)
def test_a_pickle_holds_no_rows(options):
    x, y, weights = np.random.default_rng(0).uniform(1, 2, (3, 60))
    table = {"x": x, "y": y, "g": np.arange(60) // 30}
    result = gradfit.fit(table, "y ~ x", weights=weights, **options)
    saved = pickle.dumps(result)
    assert not [cell for cell in (*y, *weights) if cell.tobytes() in saved]
    assert str(pickle.loads(saved)) == str(result)
    assert list(pickle.loads(saved).predict(table)) == list(result.predict(table))


def test_a_name_that_is_not_valid_unicode_is_refused_and_no_file_is_written(tmp_path):
    rows = pd.DataFrame([[1.0, 2], [2, 3], [3, 7]], columns=pd.Index(["a\udc80", "y"], dtype=object))
    with pytest.raises(gradfit.InputError, match=r"'a\\udc80' is not valid Unicode"):
        gradfit.fit(rows, target="y").save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
