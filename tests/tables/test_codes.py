"""Codes that look like numbers, and numbers that have labels."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from oracle import note, parameters
from pytest import approx
from tables.reading import read

import gradfit
from gradfit.tables import Labels

Y = [1.0, 2, 4, 5, 9, 11]


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    def write(columns, labels, name="t"):
        path = tmp_path / f"{name}.{request.param}"
        getattr(pyreadstat, f"write_{request.param}")(pd.DataFrame(columns), path, variable_value_labels=labels)
        return path

    return write


def test_two_codes_with_one_label_are_two_levels(labelled):
    names = {"county": {1: "Washington", 2: "Adams", 3: "Washington"}}
    path = labelled({"county": [1, 1, 2, 2, 3, 3], "x": [1, 2, 3, 4, 5, 7], "y": Y}, names)
    assert gradfit.fit(path, "y ~ x + county").coefficients[0] == approx(1)
    assert gradfit.fit(path, "y ~ x | county").coefficients == approx([1])


def test_the_codes_of_a_labelled_column_are_its_numbers(labelled):
    names = {"educ": {8: "primary", 99: "refused", 12: "school", 16: "college"}, "won": {0: "no", 1: "yes"}}
    educ, won = np.array([8, 8, 12, 12, 16, 99]), [0, 0, 1, 0, 1, 1]
    path = labelled({"educ": educ, "won": won, "y": Y}, names)
    assert parameters(gradfit.fit(path, "won ~ y")) == approx(np.polyfit(Y, won, 1)[::-1])
    assert parameters(gradfit.fit(path, "y ~ log(educ)")) == approx(np.polyfit(np.log(educ), Y, 1)[::-1])
    for na in 99, "refused":
        assert gradfit.fit(path, "y ~ educ", na=na).terms == ["educ[school]", "educ[college]"]
        slope = gradfit.fit(path, "y ~ educ", na=na, numeric="educ")
        assert parameters(slope) == approx(np.polyfit(educ[:5], Y[:5], 1)[::-1])
    assert slope.predict(path)[:5] == approx(np.polyval(np.polyfit(educ[:5], Y[:5], 1), educ[:5]))
    for where in "educ != 99", "educ != 'refused'":
        assert gradfit.fit(path, "y ~ educ", where=where).terms == ["educ[school]", "educ[college]"]


def test_labels_that_spell_their_codes_are_numbers(labelled):
    path = labelled({"years": [8, 8, 12, 12, 16, 16], "y": Y}, {"years": {8: "8", 12: "12", 16: "16"}})
    assert gradfit.fit(path, "y ~ years").terms == ["years"]


def test_two_files_with_the_same_labels_agree_whichever_values_occur(labelled):
    names = {"q": {1: "low", 2: "high"}}
    whole = labelled({"q": [1, 1, 1, 2, 2, 2], "y": Y}, names, "whole")
    partly = labelled({"q": [1, 2, 3, 1, 2, 3], "y": Y}, names, "partly")
    assert gradfit.fit(whole, "y ~ q").predict(partly) == approx([7 / 3, 25 / 3, np.nan] * 2, nan_ok=True)
    line = gradfit.fit(partly, "y ~ q")
    assert line.predict(whole) == approx(line.predict({"q": [1, 1, 1, 2, 2, 2]}))


def test_digits_with_a_leading_zero_are_codes(tmp_path):
    (path := tmp_path / "t.csv").write_text("zip,y\n" + "94110,1\n10001,2\n" * 200 + "02139,7\n02139,9\n")
    result = gradfit.fit(path)
    assert result.terms == ["zip[10001]", "zip[94110]"] and parameters(result) == approx([8, -6, -7])
    assert "numeric='zip'" in note(result, "codes")
    assert gradfit.fit(path, numeric="zip").terms == ["zip"]
    assert gradfit.fit(path, "zip ~ y").rows_used == 402


def test_codes_are_noticed_far_down_a_large_file(tmp_path, small_blocks):
    (path := tmp_path / "t.csv").write_text("zip,y\n" + "94110,1\n10001,2\n" * 2000 + "02139,7\n02139,9\n")
    assert parameters(gradfit.fit(path)) == approx([8, -6, -7])


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ store_id"])
def test_a_slope_on_an_id_gets_a_warning(formula):
    frame = pd.DataFrame({"store_id": [3, 3, 17, 17, 8, 8], "y": Y})
    assert "categorical='store_id'" in note(gradfit.fit(frame, formula), "id-as-number")
    assert not gradfit.fit(frame, formula, numeric="store_id").notes


def test_numeric_refuses_words():
    with pytest.raises(gradfit.InputError, match="'a' is not a number"):
        gradfit.fit({"g": [*"aabbcc"], "y": Y}, numeric="g")


@pytest.mark.parametrize(("rows", "levels"), [(0, 1), (1, 1), (300, 7), (30_000, 500), (30_000, 10**9)])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Date])
def test_each_label_has_one_code_however_many_there_are(rows, levels, dtype):
    numbers = pl.Series(np.random.default_rng(0).integers(min(levels, 10**6), size=rows))
    cells = (numbers if dtype == pl.Date else numbers.cast(str)).cast(dtype).scatter(range(3, rows, 11), None)
    labels, written = Labels.of(cells), cells.cast(str).to_list()
    assert labels.cells().to_list() == written
    assert sorted(labels.texts) == sorted(set(written) - {None})


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1st", "2nd", "3rd class"], "label"),
        (["18-24", "25 to 34", "65+", "<18"], "label"),
        (["Île-de-France", "St. Mary's (north)", "R&D"], "label"),
        (["Mon 2020-01-06", "Tue 2020-01-07", "Wed 2020-01-08"], "date"),
        (["1st Jan 2020", "2nd Jan 2020", "3rd Jan 2020"], "date"),
        (["Jan. 2020", "Feb. 2020", "Mar. 2020"], "date"),
    ],
)
def test_words_are_labels_unless_they_spell_dates(cells, kind):
    assert read({"x": cells}).types["x"].kind == kind


def test_minus_zero_is_the_label_zero():
    columns = {"g": [0.0, 1.0, None, -0.0, 1.0, -0.0], "y": Y}
    assert gradfit.fit(pl.DataFrame(columns), "y ~ 0 + C(g)").terms == ["g[0]", "g[1]"]
