"""Tables with other things around them. The rows decide, and what surrounds them is not the table."""

import zipfile

import numpy as np
import pytest
import xlsxwriter
from pytest import approx
from tables.forms import FORMS
from tables.reading import day, read

import gradfit
from gradfit import InputError


def text(lines):
    return lines.replace(" / ", "\n") + "\n"


def sheet(lines, path):
    with xlsxwriter.Workbook(path, {"strings_to_numbers": True}) as book:
        cells = book.add_worksheet()
        for number, line in enumerate(lines.split(" / ")):
            cells.write_row(number, 0, line.split(","))
    return path


ONS = "Title,Rate / CDID,AB12 / Source,LMS / PreUnit, / Unit,% / Release date,17-02-2026 / Next,17 March 2026 / Notes,"


@pytest.mark.parametrize(
    ("lines", "formula", "slope", "note"),
    [
        ("time,dist,time,cal / 1,1,5,2 / 2,2,6,4 / 3,3,7,6", "cal ~ dist", 2, None),
        ("yyyy mm tmax / 2019 1 7.0 / 2019 2 9.0 / 2019 3 12.0 / 2019 4 15.0 Provisional", "tmax ~ mm", 2.7, "remarks"),
        ("mm tmax / 1 7 / 2 9 / 3 12 Provisional / 4 15 not checked", "tmax ~ mm", 2.7, "remarks"),
        ("mm,tmax / 1,7 / 2,9,check this / 3,12 / 4,15", "tmax ~ mm", 2.7, "remarks"),
        ("year;index / 2001;80 / 2002;82 / 2003;85 / __________ / (C) Office 2004", "index ~ year", 2.5, "note-lines"),
        (
            "from a book (1996) / distance(ft), #tries, #made / x n y / 2 10 9 / 3 10 7 / 4 10 6 / 5 10 3",
            "y ~ x",
            -1.9,
            "title-lines",
        ),
        (
            "Title,Rate / CDID,AB12 / Unit,% / Release date,17-02-2026 / 2001,54 / 2002,55 / 2003,57 / 2004,58",
            "Rate ~ Title",
            1.4,
            "header-rows",
        ),
        ("x,y / 1,10 b / 2,20 / 3,30 / 4,40 e / 5,50 / 6,60 p", "y ~ x", 10, "flags"),
        ("x;y / 1;1,5 ep / 2;2,5 e / 3;3,5 b / 4;4,5 / 5;5,5 u", "y ~ x", 1, "flags"),
        (f"{ONS} / 2001,54 / 2002,55 / 2003,57 / 2004,58", "Rate ~ Title", 1.4, "header-rows"),
    ],
)
def test_what_surrounds_the_rows_is_passed_over(lines, formula, slope, note, saved):
    path = saved(text(lines))
    result = gradfit.fit(path, formula)
    assert list(result.coefficients) == approx([slope])
    assert note in {found.code for found in result.notes} | {None}
    assert np.isfinite(result.predict(path)).sum() == result.rows_used


@pytest.mark.parametrize("lines", ["x g / 1 a / 2 New York / 3 b / 4 c", "x,y / 1,2 / 1,200,NA / 3,4 / 5,6"])
def test_words_that_may_belong_to_a_cell_are_no_remark(lines, saved):
    with pytest.raises(InputError, match="3 fields in line 3"):
        read(saved(text(lines)))


@pytest.mark.parametrize("in_a_sheet", [False, True])
@pytest.mark.parametrize("title", ["Annual figures", "Annual", "Annual figures,,"])
@pytest.mark.parametrize("second", ["t,a,b / 2020,10,5 / 2021,20,7", "a,b / 10,5 / 20,7"])
def test_a_second_table_is_named_and_either_can_be_taken(second, title, in_a_sheet, saved, tmp_path):
    lines = f"t,a,b / 1,1,2 / 2,2,4 / 3,3,6 /  / {title} / {second}"
    path = sheet(lines, tmp_path / "t.xlsx") if in_a_sheet else saved(text(lines))
    with pytest.raises(InputError, match=r"second table starts at \w+ 7.*skip_rows=0.*skip_rows=6"):
        gradfit.fit(path, "b ~ a")
    first = read(path, skip_rows=0)
    assert (first.values["b"], "second-table" in first.notes) == ([2, 4, 6], True)
    assert read(path, skip_rows=6).values["b"] == [5, 7]


def test_a_second_table_far_down_ends_the_first(saved, small_blocks):
    path = saved("g,x\n" + "a,1\n" * 1500 + "\nLater on,\ng,x\n" + "b,2\n" * 500)
    assert read(path, skip_rows=0).values == {"g": ["a"] * 1500, "x": [1] * 1500}


X, Y = np.array([1, 2, 3, 4, 9.0]), np.array([2, 4, 5, 8, 20.0])
FIGURES = {
    "Average": np.mean,
    "Std dev": lambda values: round(np.std(values, ddof=1), 2),
    "STDEV.P": np.std,
    "Median": np.median,
    "Total": np.sum,
    "Max": np.max,
    "N": len,
    "Mean (all)": np.mean,
    "Overall max:": np.max,
    "Mode": lambda _: 7,
}


@pytest.mark.parametrize("form", ["clean", "xlsx", "parquet"])
@pytest.mark.parametrize(
    "labels",
    [
        ["Average", "Std dev"],
        ["Average", "Total"],
        ["Total", "N", "STDEV.P"],
        ["Median", "Mode", "Max"],
        ["Mean (all)"],
        ["Overall max:"],
    ],
)
def test_last_rows_of_means_and_the_like_are_left_out(labels, form, tmp_path):
    columns = {name: [*map(float, [*v, *(FIGURES[f](v) for f in labels)])] for name, v in (("x", X), ("y", Y))}
    path = FORMS[form](tmp_path, {"g": [*"abcde", *labels], **columns})
    result = gradfit.fit(path, "y ~ x")
    assert (result.rows_used, list(result.coefficients)) == (5, approx(np.polyfit(X, Y, 1)[:1]))
    assert gradfit.fit(path, "y ~ x", totals="keep").rows_used == 5 + len(labels)


def test_a_row_of_means_may_stand_in_a_column_of_numbers(saved):
    assert read(saved(text("x,y / 1,2 / 2,4 / 3,5 / Mean,3.67"))).values == {"x": [1, 2, 3], "y": [2, 4, 5]}


@pytest.mark.parametrize(
    "rows",
    [
        "Good,1,2 / Average,2,4 / Poor,3,6 / Average,2,4",
        "Al,1,2 / Bo,2,4 / Cy,3,6 / Max,2,5",
        "Al,1,2 / Bo,2,4 / Cy,3,6 / Max (Bonn),2,5",
    ],
)
def test_a_level_or_a_name_like_a_statistic_is_data(rows, saved):
    assert len(read(saved(text(f"g,x,y / {rows}"))).values["x"]) == 4


@pytest.mark.parametrize("in_a_sheet", [False, True])
def test_names_are_given_to_a_table_without_a_header(in_a_sheet, saved, tmp_path):
    def table(lines):
        return sheet(lines, tmp_path / "t.xlsx") if in_a_sheet else saved(text(lines))

    result = gradfit.fit(table("2001,2002 / 1,2.1 / 2,2.9"), "y ~ x", names="x,y")
    assert (result.rows_used, result.notes) == (3, [])
    assert result.predict(table("5"), names="x") == approx([6], abs=0.01)
    assert gradfit.fit(table("a,1 / a,2 / b,4"), "q ~ p", names="p,q").terms == ["p[b]"]
    assert gradfit.fit(table("a,b / 1,2 / 2,3 / 3,5"), "q ~ p", names="p,q", header=True).rows_used == 3
    with pytest.raises(InputError, match="There is a header"):
        gradfit.fit(table("a,b / 1,2"), names="p,q")
    for names in ("x", "x,y,z"):
        with pytest.raises(InputError, match=r"names has \d names?, but .* has 2 columns"):
            gradfit.fit(table("1,2 / 2,3 / 4,4"), names=names)
    with pytest.raises(InputError, match="names does not apply"):
        gradfit.fit({"a": [1, 2], "b": [2, 3]}, names="x,y")


def test_a_zip_may_spell_its_paths_from_a_dot(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("./data.csv", "x\n1\n")
        archive.writestr("./.DS_Store", "\0")
    assert read(tmp_path / "t.zip").values == {"x": [1]}


@pytest.mark.parametrize("layout", ["{month:02}/2020", "{month}-2020"])
def test_months_are_dates(layout, saved):
    path = saved("m\n" + "\n".join(layout.format(month=month) for month in (3, 11)))
    assert read(path).values["m"] == [day(2020, 3, 1), day(2020, 11, 1)]


def test_a_flag_is_passed_over_far_down_and_beside_a_gap(saved, small_blocks):
    found = read(saved("x,y\n" + "1,2\n" * 900 + "2,3 p\n3,: c\n"))
    assert (found.values["y"][-2:], "flags" in found.notes) == ([3, None], True)


def test_two_numbers_with_a_colon_are_hours_or_minutes_as_the_note_says(saved):
    path = saved(text("pace,pulse / 5:00,160 / 5:30,155 / 6:00,150"))
    hours, minutes = read(path), read(path, date_format="%M:%S")
    assert (hours.values["pace"][0], minutes.values["pace"][0]) == approx((5 / 24, 5 / 1440))
    assert "as 18 hours" in hours.notes["unit"] and "date_format='%M:%S'" in hours.notes["unit"]
    assert "as minutes" in minutes.notes["unit"] and "date_format='%H:%M'" in minutes.notes["unit"]


def test_times_that_no_clock_shows_are_minutes_and_seconds(saved):
    path = saved(text("time,km / 25:10,5 / 52:30,10 / 1:20:00,15 / 1:55:00,21"))
    result = gradfit.fit(path, "km ~ time")
    assert list(result.coefficients) == approx([256.70], abs=0.005)
    result.save(model := saved("", "m.json"))
    assert gradfit.load(model).predict({"time": ["12:00"]}) == approx(result.predict({"time": [12 / 1440]}))
    assert read(saved(text("t / 37:30 / 40:00 / 8:00")), date_format="%H:%M").values["t"] == approx(
        [37.5 / 24, 40 / 24, 8 / 24]
    )
    assert read(saved(text("t / 1:23.5 / 1:24.25"))).values["t"] == approx([83.5 / 86_400, 84.25 / 86_400])
    assert read(saved(text("mix" + " / 50:50 / 60:40" * 3))).types["mix"].kind == "label"


@pytest.mark.parametrize("years", [(1922, 1925, 1928, *range(1970, 1997)), (2024, 2060), (1945, 1965, 1985, 2005)])
def test_years_of_two_digits_that_may_be_a_century_off_are_asked_about(years, saved):
    path = saved("born,y\n" + "".join(f"15/01/{year % 100:02},{year}\n" for year in years))
    with pytest.raises(InputError, match="first_year="):
        gradfit.fit(path, "y ~ born")
    assert list(gradfit.fit(path, "y ~ born", first_year=years[0]).coefficients) == approx([1 / 365.25], rel=1e-4)


@pytest.mark.parametrize("cells", [["1 b", "1 c", "2 b", "2 c"], ["2009/10", "2010/11"], ["1:10", "1:100"]])
def test_classes_seasons_and_dilutions_stay_labels(cells, saved):
    assert read(saved("g,y\n" + "".join(f"{cell},1\n" for cell in cells))).values["g"] == cells


def test_details_may_stand_above_periods_that_are_no_numbers(saved):
    found = read(saved(text(f"{ONS} / 2001 Q1,54 / 2001 Q2,55 / 2001 Q3,57" + " / 2001 JAN,58" * 9)))
    assert found.values["Rate"] == [54, 55, 57] + [58] * 9


def test_a_first_year_with_no_short_years_is_refused(saved):
    with pytest.raises(InputError, match="first_year does not apply"):
        gradfit.fit(saved(text("d,y / 2024-01-01,1 / 2024-01-02,2 / 2024-01-03,4")), first_year=1950)


SQUARES = "g,x,y / " + " / ".join(f"g{x},{x},{x * x}" for x in range(1, 10))
FOOTNOTES = [",, / Source: Office,,", "Source: Office,, / Notes,,", ",, / Flags,, / :,not available, / b,break,"]


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("in_a_sheet", [False, True])
@pytest.mark.parametrize("footnotes", FOOTNOTES)
@pytest.mark.parametrize("figures", ["Average,5,31.67", ",45,285", "All,45,285"])
def test_footnotes_do_not_hide_the_means_or_sums_above_them(figures, footnotes, in_a_sheet, saved, tmp_path):
    lines = f"{SQUARES} / {figures} / {footnotes}"
    path = sheet(lines, tmp_path / "t.xlsx") if in_a_sheet else saved(text(lines))
    if figures.startswith("All"):
        with pytest.raises(InputError, match="holds the sums of the other rows"):
            gradfit.fit(path, "y ~ x")
    else:
        assert gradfit.fit(path, "y ~ x").predict({"x": [0, 1]}) == approx([-55 / 3, -25 / 3])
