"""Files as they are published, through `fit` and `predict`. Most hold x = 1, 2, 3, 4 and y = 2, 4, 5, 8."""

import datetime
import decimal
import gzip
import json
import re
import shlex
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pyreadstat
import pytest
import xlsxwriter
from pytest import approx
from tables.forms import FORMS, STATISTICAL_FORMS
from tables.reading import day, read

import gradfit
from gradfit import InputError

X, Y = [1, 2, 3, 4], [2, 4, 5, 8]
B = {"x": X, "y": Y}
LINE = [1.9, 3.8, 5.7, 7.6]


def lines(layout, top="", end="", x=X):
    return (
        top
        + "".join(layout.format(x=x, y=y, n=n, r="abcd"[n - 1]) + "\n" for n, x, y in zip(X, x, Y, strict=True))
        + end
    )


def assert_is_b(data, slope=1.9, blanks=0, **options):
    """Returns the codes of the fit's notes."""
    result = gradfit.fit(data, **{"target": "y", "features": "x"} | options)
    assert (list(result.coefficients), result.rows_used) == (approx([slope]), 4)
    reading = {name: value for name, value in options.items() if name not in ("target", "features")}
    assert list(result.predict(data, **reading)) == approx(LINE + [np.nan] * blanks, nan_ok=True)
    return {note.code for note in result.notes}


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (lines("{x} mg/L,{y}", "x,y\n"), "unit"),
        (lines("{x},{y}", "x,y\nmg,mL\n"), "header-rows"),
        (lines("2024-01-0{n},{x},{y}", "Price,x,y\nTicker,ZZ,ZZ\nDate,,\n"), "header-rows"),
        (lines("{r},{x},{y}", 'id,x,y\nWho?,"How many, in all?",Why?\n"{""a"":1}","{""b"":1}",{}\n'), "header-rows"),
        (
            lines("{n},{x},{y}", '"TOA5","rig","CR1000","1234","Std"\n"n","x","y"\n"RN","V","C"\n"","Avg","Smp"\n'),
            "header-rows",
        ),
        (lines("{x} {y}", "a small test of the rig\ndose(mg), response\nx y\n"), "title-lines"),
        (lines("{x} {y}", "# Measured at the rig, in 2024\n#\n# x y\n"), "title-lines"),
        *((lines(f'"{{r}}"{s}{{x}}{s}{{y}}', f'"x"{s}"y"\n'), None) for s in ",; \t"),
        (lines("{r},{x},{y}", "x,y\n"), None),
        (lines("{n};{x};{y}", "x;y\n"), None),
        ("g,x,y\na,1,2\na,2,4\nSubtotal,3,6\nb,3,5\nb,4,8\nSubtotal,7,13\nTotal,10,19\n", "totals-row"),
        ("g,x,y\na,1,2\na,2,4\na Total,3,6\nb,3,5\nb Total,3,5\nc,4,8\nc Total,4,8\nGrand Total,10,19\n", "totals-row"),
        (lines("{r},{x},{y}", "g,x,y\nTotal,10,19\n"), "totals-row"),
        (lines("{r},{x},{y}", "g,x,y\n", ",10,19\n"), "totals-row"),
        ("g,x,y\nAlien,1,2\nTotal Recall,2,4\nSum 41,3,5\nHeat,4,8\n", None),
    ],
)
def test_the_table_is_found_in_a_published_layout(text, note, saved):
    assert note in assert_is_b(saved(text)) | {None}


def test_a_comment_mark_is_never_a_name(saved):
    path = saved(lines("200{n} 7 {x} {y}", "# year month decimal monthly\n# date average (ppm)\n"))
    assert "no-header" in assert_is_b(path, target="column_4", features="column_3")


def test_a_table_of_years_is_found_below_the_details_of_its_export(saved):
    top = '"Source","Demo",\n\n"Updated","2020-01-01",\n\n"Country","Code","2000","2001","2002",\n'
    for middle in ("9", ""):
        assert_is_b(saved(lines(f'"{{r}}","{{r}}","{{x}}","{middle}","{{y}}",', top)), target="2002", features="2000")


@pytest.mark.parametrize("mark", [".", "..", ":", "***"])
def test_the_marks_of_statistical_offices_are_gaps(mark, saved):
    assert_is_b(saved(lines("{x},{y}", "x,y\n", f"{mark},{mark}\n")), blanks=1)


def test_percentages_are_fractions(command, write):
    path = write(lines("{x}%,{y}", "x,y\n"))
    assert "unit" in assert_is_b(path, 190)
    command("fit", path, "--save", "m.json")
    for at in ("x=25%", "x=0.25"):
        assert float(command("predict", "m.json", "--at", at)[1].split(",")[-2]) == approx(47.5)


def test_another_unit_is_not_predicted_from(saved):
    gradfit.fit(saved(lines("{x} mg,{y}", "x,y\n"))).save(path := saved("", "m.json"))
    assert list(gradfit.load(path).predict({"x": ["2 mg", "2", "2 g"]})) == approx([3.8, 3.8, np.nan], nan_ok=True)


def test_times_of_day_are_fractions_of_a_day(saved):
    assert_is_b(saved(lines("0{x}:00:00,{y}", "x,y\n")), 1.9 * 24)
    assert_is_b(saved(lines("0{x}.00.00,{y}", "x,y\n")), 1.9 * 24, date_format="%H.%M.%S")
    for make in (pl.DataFrame, pd.DataFrame):
        assert_is_b(make({"x": [datetime.time(hour) for hour in X], "y": Y}), 1.9 * 24)


@pytest.mark.parametrize(
    "years", [(1968, 1969, 1970, 1971), (1998, 1999, 2000, 2001), (1945, 1965, 1985, 2005), (1970, 2024), (2024, 2060)]
)
@pytest.mark.parametrize("options", [{}, {"date_format": "%d/%m/%y"}])
def test_years_of_two_digits_lie_close_together(years, options, saved):
    path = saved("d,y\n" + "".join(f"15/01/{year % 100:02},1\n" for year in years))
    told = {"first_year": years[0]} if years[-1] - years[0] > 35 else {}
    assert read(path, **options, **told).values["d"] == [day(year, 1, 15) for year in years]


def test_a_model_remembers_its_century(saved):
    result = gradfit.fit(saved("d,y\n" + "".join(f"15/01/{y % 100},{day(y, 1, 15)}\n" for y in range(1968, 1972))))
    result.save(path := saved("", "m.json"))
    assert gradfit.load(path).predict({"d": ["15/01/25", "15/01/75"]}) == approx([day(1925, 1, 15), day(1975, 1, 15)])


def test_a_whole_century_of_short_years_is_refused(saved):
    with pytest.raises(InputError, match="four digits"):
        read(saved("d,y\n" + "".join(f"15/01/{year:02},1\n" for year in range(100))))


def test_a_target_of_true_and_false_is_one_and_zero(saved):
    for data in ({"x": X, "y": [False, False, True, True]}, saved("x,y\n1,FALSE\n2,False\n3,true\n4,TRUE\n")):
        result = gradfit.fit(data, target="y")
        assert (result.predict(data), result.score(data).r_squared) == (approx([-0.1, 0.3, 0.7, 1.1]), approx(0.8))


def test_dates_in_a_column_called_name_are_a_feature(saved):
    assert_is_b(saved(lines("2024-01-0{x},{y}", "Name,y\n")), features=None)


def test_a_code_for_missing_is_found_in_single_precision():
    for dtype in (np.float32, np.float64):
        assert_is_b({"x": np.float32([*X, -999.9]).astype(dtype), "y": [*Y, None]}, blanks=1, na="-999.9")


def test_typed_numbers_are_never_ambiguous(tmp_path):
    assert_is_b(pd.DataFrame({"x": [decimal.Decimal(f"{x}.126") for x in X], "y": Y}))
    for x, y in zip(X, Y, strict=True):
        (tmp_path / f"x={x}.125").mkdir()
        pl.DataFrame({"y": [y]}).write_parquet(tmp_path / f"x={x}.125" / "0.parquet")
    assert_is_b(tmp_path)
    assert_is_b(sorted(tmp_path.glob("*/*.parquet")))
    assert gradfit.fit(tmp_path, target="y").predict(tmp_path / "x=2.125") == approx([3.8])


def test_long_whole_numbers_stay_apart_as_labels(saved):
    ids = [10**18 + 32 * group for group in range(3)]
    sources = [{"g": ids}, {"g": [*map(np.int64, ids), np.nan]}, {"g": list(map(decimal.Decimal, ids))}]
    sources += [saved("g\n" + "\n".join(map(str, ids))), saved(json.dumps([{"g": g} for g in ids]), "t.json")]
    for source in sources:
        assert read(source, categorical=("g",)).values["g"][:3] == list(map(str, ids))


LEVELS = ["NA", "AABB", "aabb", "EU"]


@pytest.mark.parametrize(
    "make",
    [
        lambda cells, y: pd.DataFrame({"g": pd.Categorical(cells, LEVELS), "y": y}),
        lambda cells, y: pl.DataFrame({"g": pl.Series(cells, dtype=pl.Enum(LEVELS)), "y": y}),
        lambda cells, y: pa.table({"g": pa.array(pd.Categorical(cells, LEVELS, ordered=True)), "y": y}),
    ],
)
def test_declared_levels_are_never_merged_or_missing(make, saved):
    table = make(LEVELS * 2, [1.0, 2, 3, 4] * 2)
    assert read(table).types["g"].levels == tuple(LEVELS)
    gradfit.fit(table, target="y").save(path := saved("", "m.json"))
    assert gradfit.load(path).predict(saved("g\n" + "\n".join(LEVELS))) == approx([1, 2, 3, 4])


def test_na_among_codes_is_a_gap_where_other_gaps_are_written_so(saved):
    assert read(saved("g,x\nEU,1\nAS,NA\nNA,3\n")).values["g"] == ["EU", "AS", None]
    assert read(saved("g,x\nEU,1\nAS,NA\nNA,3\n"), not_na=("NA",)).values == {
        "g": ["EU", "AS", "NA"],
        "x": [1, None, 3],
    }


GROUPS = "g,y\n{0},1\n{0},3\n{1},5\n{1},7\n{2},9\n{2},11\n"


@pytest.mark.parametrize(
    ("text", "flag", "rows", "r_squared"),
    [
        (lines("{x},{y}", "x,y\n", "5,-\n"), "--na", 4, 0.962667),
        (lines("{x};{y}", "x;y\n", "5;n.d., late.\n"), "--na", 4, 0.962667),
        (lines("{x},{y}", "x,y\n", "5,don't know\n"), "--na", 4, 0.962667),
        (lines("{x},{y}", "x,y\n", "5,inf\n"), "--na", 4, 0.962667),
        (lines("{x},{y}", "x,y\n1,mL\n"), "--header-rows", 4, 0.962667),
        (lines("{x}.000;{y}", "x;y\n"), "--decimal", 4, 0.962667),
        (lines("0{x}/02/2024,{y}", "x,y\n"), "--date-format", 4, 0.962667),
        (lines("{r},{x},{y}", "id,x,y\n", "Total,11,25\n"), "--totals", 4, 0.962667),
        (lines("{x},{y}", "x,y\n", "Subtotal,25\n"), "--totals", 4, 0.962667),
        (lines("0{x}/02/2024,{x},{y}", "d,x,y\n"), "--exclude", 4, 0.962667),
        (lines("{x},{y}", "x,y\n").encode("utf-16-le"), "--encoding", 4, 0.962667),
        (GROUPS.format("EU", "AS", "NA"), "--not-na", 6, 64 / 70),
        (GROUPS.format("AABB", "AaBb", "aabb"), "--label-case", 6, 64 / 70),
        (GROUPS.format("1 kg", "2 kg", "3 lb"), "--categorical", 6, 64 / 70),
    ],
)
def test_advice_copied_from_a_message_gives_the_clean_fit(text, flag, rows, r_squared, command, saved):
    path = saved(text)
    status, _, message = command("fit", path, "--target", "y")
    advice = re.search(rf"""{flag} (?:'[^']*'|"'"|\S)+""", message)
    assert status == 2 and advice, message
    status, out, err = command("fit", path, "--target", "y", "--json", "--save", "m.json", *shlex.split(advice[0]))
    assert status == 0, err
    assert (json.loads(out)["rows_used"], json.loads(out)["r_squared"]) == (rows, approx(r_squared))
    again = shlex.split(advice[0]) if flag in ("--header-rows", "--totals", "--encoding") else []
    predicted = command("predict", "m.json", path, *again, "-o", "o.parquet")
    assert predicted[0] == 0 and pl.read_parquet("o.parquet")["prediction"].count() >= rows


@pytest.mark.parametrize("form", ["parquet", "feather", "json-lines", "json-array", "xlsx", "stata", "frame", "lazy"])
def test_totals_are_judged_alike_in_every_format(form, tmp_path):
    makers = {"frame": lambda _, columns: pd.DataFrame(columns)} | FORMS | STATISTICAL_FORMS
    makers["lazy"] = lambda folder, columns: pl.scan_parquet(FORMS["parquet"](folder, columns))
    columns = {"x": [1, 2, 3, 3, 4, 10], "y": [2, 4, 6, 5, 8, 19], "g": ["a", "a", "Subtotal", "b", "b", "Total"]}
    assert "totals-row" in assert_is_b(makers[form](tmp_path, columns))
    wrong = makers[form](tmp_path, columns | {"x": [1, 2, 3, 3, 4, 9], "y": [2, 4, 6, 5, 8, 9]})
    assert_is_b(wrong, totals="drop")
    assert gradfit.fit(wrong, target="y", features="x", totals="keep").rows_used == 6
    with pytest.raises(InputError, match=r"'Total', \w+ [67].*totals='drop'"):
        gradfit.fit(wrong, target="y", features="x")


@pytest.mark.parametrize("form", ["clean", "gzip", "parquet"])
@pytest.mark.parametrize(("at", "label"), [(500, "Subtotal"), (500, "North Total"), (900, "Total for all")])
def test_a_total_far_down_a_large_table_is_found(form, at, label, tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr("gradfit.tables.raw.SMALL_BYTES", 0)
    columns = {"g": ["a"] * at + [label] + ["a"] * (900 - at), "x": [1.0] * at + [at] + [1.0] * (900 - at)}
    assert read(FORMS[form](tmp_path, columns), ["x"]).values["x"] == [1] * 900


@pytest.mark.parametrize("make", [pl.DataFrame, "parquet", "lazy"])
@pytest.mark.parametrize(
    ("at", "label"), [(15_000, "North Total"), (20_000, "Total"), (20_000, "Average"), (20_000, None)]
)
def test_totals_are_found_in_a_long_table_whose_labels_are_not_in_use(make, at, label, tmp_path):
    x = np.random.default_rng(0).uniform(1, 2, 20_000)
    extra = x.mean() if label == "Average" else x[:at].sum()
    columns = {"g": ["a"] * at + [label] + ["a"] * (20_000 - at), "x": np.insert(x, at, extra)}
    columns["y"] = 2 * columns["x"]
    data = make(columns) if callable(make) else FORMS["parquet"](tmp_path, columns)
    assert gradfit.fit(pl.scan_parquet(data) if make == "lazy" else data, "y ~ x").rows_used == 20_000


def test_many_names_like_a_total_are_data_and_hide_no_total():
    columns = {"g": ["Total Care", "Basic"] * 20_000, "x": [1.0, 2] * 20_000, "y": [3.0, 5] * 20_000}
    assert gradfit.fit(columns, "y ~ x").rows_used == 40_000
    columns["g"][30_001] = "Subtotal"
    with pytest.raises(InputError, match="'Subtotal', row 30002"):
        gradfit.fit(columns, "y ~ x")


def test_value_labels_make_a_category_in_their_order(tmp_path):
    frame = pl.DataFrame({"g": [3.0, 1, 2] * 2, "age": [30.0, 40, 99] * 2, "y": [5.0, 1, 2] * 2})
    labels = {"g": {1: "low", 2: "NA", 3: "high"}, "age": {99: "refused"}}
    for name, write in (("t.dta", pyreadstat.write_dta), ("t.sav", pyreadstat.write_sav)):
        write(frame, tmp_path / name, variable_value_labels=labels)
        result = gradfit.fit(tmp_path / name, target="y", features="g")
        assert (result.terms, result.predict(tmp_path / name)) == (["g[NA]", "g[high]"], approx([5, 1, 2] * 2))
        assert "na=99" in read(tmp_path / name).notes["value-labels"]


def workbook(path, fill):
    with xlsxwriter.Workbook(path) as book:
        fill(book)
    return path


def add_b(book, x=X, style=None):
    sheet = book.add_worksheet()
    sheet.write_row(0, 0, ["x", "y"])
    sheet.write_column(1, 0, x, style and book.add_format({"num_format": style}))
    sheet.write_column(1, 1, Y)
    return sheet


def edited(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, re.sub(old, new, data))
    return path


def test_the_first_visible_worksheet_is_read(tmp_path):
    def fill(book):
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Sheet1!$A$2:$A$3"})
        book.add_chartsheet("Plot").set_chart(chart)
        hidden = add_b(book, x=Y)
        add_b(book).activate()
        hidden.hide()

    assert_is_b(workbook(tmp_path / "b.xlsx", fill))
    with pytest.raises(InputError, match="'Plot' is a chart"):
        read(tmp_path / "b.xlsx", sheet="1")


@pytest.mark.parametrize(("style", "days"), [("hh:mm", 1 / 8), ("[h]:mm:ss", 20.5)])
def test_times_and_durations_in_a_workbook_are_days(style, days, tmp_path):
    path = workbook(tmp_path / "b.xlsx", lambda book: add_b(book, [days * x for x in X], style))
    assert read(path).values["x"] == [days * x for x in X]
    assert_is_b(path, 1.9 / days)


@pytest.mark.parametrize("stored", [b"<v>0</v>", b"<v></v>", b"<v/>", b""])
def test_formulas_with_no_stored_value_are_an_error_where_they_are_used(stored, tmp_path):
    path = workbook(tmp_path / "b.xlsx", lambda book: add_b(book).write_column(0, 2, ["z", 1, "=A3*2", "=A4*2", 7]))
    assert_is_b(edited(path, b"<v>0</v>(?<=</f><v>0</v>)", stored))
    for use in (lambda data: gradfit.fit(data, target="y"), gradfit.fit({"z": X, "y": Y}).predict):
        with pytest.raises(InputError, match=r"'z'.*Open the workbook"):
            use(path)


def test_a_merged_label_stands_in_all_its_rows(tmp_path):
    def fill(book):
        sheet = add_b(book)
        sheet.write(0, 2, "g")
        sheet.merge_range(1, 2, 3, 2, "north")
        sheet.write(4, 2, "south")

    path = workbook(tmp_path / "b.xlsx", fill)
    assert gradfit.fit(path, target="y", features="g").predict(path) == approx([11 / 3] * 3 + [8])


def test_a_new_kind_of_error_cell_is_a_gap(tmp_path):
    def fill(book):
        sheet = add_b(book)
        sheet.write_column(0, 2, ["z", 1, 2, 3])
        sheet.write_formula(4, 2, "=A1:A2", None, "#NUM!")

    path = edited(workbook(tmp_path / "b.xlsx", fill), b"#NUM!", b"#SPILL!")
    assert_is_b(path)
    assert read(path).values["z"] == [1, 2, 3, None]


def test_every_data_file_in_a_folder_is_read_or_named(tmp_path):
    (folder := tmp_path / "t").mkdir()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (folder / "link").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(folder)
    (folder / "README.md").write_text("About")
    for name, row in zip(
        ["000000_0", "a.parquet", "b.parquet.gzip", "link/c.pq"], pl.DataFrame(B).iter_slices(1), strict=True
    ):
        row.write_parquet(folder / name)
    assert_is_b(folder)
    (folder / "more.csv").write_text("x,y\n5,6\n")
    with pytest.raises(InputError, match=r"'more\.csv' is not one"):
        read(folder)


@pytest.mark.parametrize(
    ("log", "inside", "name"),
    [("_delta_log/0.json", "a=1", "Delta Lake"), ("metadata/v1.metadata.json", "data", "Iceberg")],
)
def test_a_table_with_a_log_is_refused_by_name(log, inside, name, tmp_path):
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    (tmp_path / inside).mkdir()
    for part in "ab":
        pl.DataFrame(B).write_parquet(tmp_path / inside / f"{part}.parquet")
    for data in (tmp_path, tmp_path / inside, sorted(tmp_path.glob("*/*.parquet"))):
        for use in (gradfit.fit, gradfit.fit(B).predict):
            with pytest.raises(InputError, match=name):
                use(data)


def arrow_forms(table, folder):
    pyarrow.parquet.write_table(table, folder / "t.parquet")
    pyarrow.feather.write_feather(table, folder / "t.feather")
    return [table, folder / "t.parquet", folder / "t.feather"]


@pytest.mark.parametrize("name", [None, "__null_dask_index__", "when"])
def test_a_stored_index_is_no_feature(name, tmp_path):
    for data in arrow_forms(pa.Table.from_pandas(pd.DataFrame(B, index=pd.Index([7, 3, 3, 9], name=name))), tmp_path):
        assert_is_b(data, features=None)


def test_a_column_of_a_rare_type_stops_nothing_unless_it_is_used(tmp_path, command):
    table = pa.Table.from_pandas(pd.DataFrame(B | {"p": pd.period_range("2020-01", periods=4, freq="M")}))
    table = table.append_column("i", pa.array(pd.Series(pd.interval_range(0, 4))))
    table = table.append_column("j", pa.array(["{}"] * 4, pa.json_()))
    table = table.append_column("t", pa.array([86_400 * x for x in X], pa.timestamp("s", "+05:30")))
    gradfit.fit(B).save("m.json")
    for data in arrow_forms(table, tmp_path):
        assert_is_b(data)
        assert_is_b(data, features="t")
        for name in "pij":
            with pytest.raises(InputError, match=f"'{name}' holds"):
                gradfit.fit(data, target="y", features=name)
        for output in ("o.csv", "o.parquet", "o.xlsx") if data is not table else ():
            assert command("predict", "m.json", data, "-o", output)[0] == 0
            assert read(output, ["prediction"]).values["prediction"] == approx(LINE)


def test_what_is_saved_holds_no_skipped_text_and_no_folder(tmp_path, command):
    (folder := tmp_path / "private").mkdir()
    text = lines(
        "{r},{x},{y}", "Made for Jane-Doe\n\nid,x,y\nJane-Doe,Jane-Doe,Jane-Doe\n", "Total for Jane-Doe,10,19\n"
    )
    (folder / "t.csv").write_text(text)
    workbook(folder / "t.xlsx", lambda book: [add_b(book), book.add_worksheet("Jane-Doe")])
    for name in ("t.csv", "t.xlsx"):
        assert command("fit", folder / name, "--target", "y", "--save", "m.json", "--report", "r.html")[0] == 0
        for saved in ("m.json", "r.html"):
            assert not re.search(r"\bJane-Doe\b|private[/\\]", (tmp_path / saved).read_text())


@pytest.mark.parametrize(
    "text",
    [
        lines(
            "{r},{x},{y}", "Table 1\n\ng,x,y\n", "\nSource: Office of Statistics, 2024\nAll figures are provisional\n"
        ),
        lines("{x},{y},{r}", "x,y,g\n", ',,\n"Source: the office, 2024",,\n1. Figures are provisional,,\n'),
        lines("{x};{y}", "x;y\n", "Figures are provisional;\n"),
        lines("{x},{y}", "x,y\n", "\x1a"),
        lines("{x} {y}", "x y\n", "# end of run 3\n"),
        lines(" {x} | {y}", " x | y\n---+---\n", "(4 rows)\n"),
        "x,y\n1,2\n2,4\n# restarted at 12:00\n3,5\n4,8\n",
    ],
)
def test_notes_among_and_below_the_rows_are_skipped(text, saved):
    assert assert_is_b(saved(text)) & {"note-lines", "header-rows"}


def test_footnotes_below_a_sheet_are_skipped(tmp_path):
    notes = ["Source: the office", "Figures are provisional"]
    assert "note-lines" in assert_is_b(
        workbook(tmp_path / "b.xlsx", lambda book: add_b(book).write_column(6, 0, notes))
    )


@pytest.mark.parametrize("row", ["New York,5", "New York, 5", "New York,big", "York", "#5,6", "Alien: One, Two,5,6"])
def test_a_short_row_is_no_note(row, saved):
    with pytest.raises(InputError, match="line 6"):
        read(saved(lines("{r},{x},{y}", "g,x,y\n", row)))


def test_a_label_alone_in_its_row_is_no_note(saved):
    assert read(saved("g,y\nLima,1\nNew York,\nRome,2\n")).values["g"] == ["Lima", "New York", "Rome"]


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("g,Size,,y\n,min,max,\n", ["g", "Size min", "Size max", "y"]),
        (",x,x,y\n,min,max,mean\n", ["column_1", "x min", "x max", "y"]),
        (",x,z,y\nsite,m,m,kg\n", ["site", "x", "z", "y"]),
    ],
)
def test_a_heading_over_several_columns_takes_the_words_below_it(top, names, saved):
    assert list(read(saved(lines("{r},{x},{n},{y}", top)), header_rows=2, skip_rows=0).values) == names


@pytest.mark.parametrize("mark", ["#DIV/0!", "#VALUE!", r"\N"])
def test_error_cells_saved_as_text_are_gaps(mark, saved):
    assert_is_b(saved(lines("{x},{y}", "x,y\n", f"{mark},{mark}\n")), blanks=1)


@pytest.mark.parametrize("form", ["clean", "parquet", "xlsx"])
@pytest.mark.parametrize(("at", "rows"), [(0, 6), (6, 6), (0, 300), (300, 300)])
def test_a_row_of_sums_is_asked_about_whatever_its_label(form, at, rows, tmp_path, small_blocks):
    columns = {"g": ["a", "b"] * (rows // 2), "x": [1, 2] * (rows // 2), "y": [3, 5] * (rows // 2)}
    for name, cell in {"g": "Europe", "x": 3 * rows // 2, "y": 4 * rows}.items():
        columns[name].insert(at, cell)
    path = FORMS[form](tmp_path, columns)
    with pytest.raises(InputError, match=r"holds the sums of the other rows.*totals='drop'"):
        gradfit.fit(path, target="y", features="x")
    assert list(gradfit.fit(path, target="y", features="x", totals="drop").coefficients) == approx([2])
    assert gradfit.fit(path, target="y", features="x", totals="keep").rows_used == rows + 1


def test_one_column_that_adds_up_makes_no_total(saved):
    assert len(read(saved("g,x,y\n" + "a,1,2\n" * 6 + "b,6,3\n")).values["x"]) == 7


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("shape", ["columns", "split", "table", "lists", "reply"])
def test_the_table_is_found_in_a_json_object(shape, indent, saved):
    frame = pd.DataFrame(B)
    made = {"lists": B, "reply": {"meta": {"page": 1}, "tags": ["a"], "results": frame.to_dict("records")}}
    text = json.dumps(made.get(shape) or json.loads(frame.to_json(orient=shape)), indent=indent)
    assert_is_b(saved(text, "t.json"))
    assert_is_b(saved(gzip.compress(text.encode()), "t.gz"))


def test_a_column_that_is_not_on_the_cover_sheet_points_to_the_others(tmp_path):
    path = workbook(tmp_path / "b.xlsx", lambda book: [book.add_worksheet().write_column(0, 0, "AB"), add_b(book)])
    with pytest.raises(InputError, match=r"no column 'y'.*sheet chooses another"):
        gradfit.fit(path, target="y")
    with pytest.raises(InputError, match="sheet chooses another"):
        gradfit.fit(B).predict(path)
    assert_is_b(path, sheet=2)


def test_a_remark_beside_the_table_is_no_feature(tmp_path, saved):
    path = workbook(tmp_path / "b.xlsx", lambda book: add_b(book).write(2, 4, "check this"))
    assert "column-left-out" in assert_is_b(path, features=None)
    records = pd.DataFrame(B).to_dict("records")
    records[1]["remark"] = "check this"
    assert "column-left-out" in assert_is_b(saved(json.dumps(records), "t.json"), features=None)


def test_na_among_codes_is_asked_about_though_a_large_table_begins_with_nothing_else():
    with pytest.raises(gradfit.InputError, match="'NA' in row 1 may be one more"):
        gradfit.fit({"region": ["NA"] * 40_000 + ["EU", "AS"] * 100, "y": range(40_200)}, "y ~ region")
