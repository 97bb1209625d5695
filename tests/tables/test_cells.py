import pickle

import pytest
from tables.reading import day, read

from gradfit import InputError
from gradfit.options.groups import ReadingOptions
from gradfit.tables import ColumnType, Reread, merge_spellings, open_table

NUMBER = ColumnType("number")


@pytest.fixture
def column(saved):
    """Reads cells as one column of a file whose separator says nothing about numbers."""

    def read_cells(*cells, **options):
        return read(saved("x;k\n" + "".join(f"{cell};a\n" for cell in cells)), ["x"], **options)

    return read_cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.234", "0.123"], [1.234, 0.123]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["1,5e-3", "−2,5E+2"], [0.0015, -250]),
        (["$-5", "-$5", "($5)", "5-", "5"], [-5, -5, -5, -5, 5]),
        (["R$ 1,50", "R$ 2"], [1.5, 2]),
        (["36 months", "60 months", "1 month"], [36, 60, 1]),
        (["1,5 kg", "0", "-2kg", "NA"], [1.5, 0, -2, None]),
        (["900 sq ft", "1,200.5 sq ft"], [900, 1200.5]),
        (["21.5°C", "3 °C"], [21.5, 3]),
        (["12,5 %", "7%", "0"], [0.125, 0.07, 0]),
        (["18:00", "6:00:00 AM", "12:00 am", "36:00:00"], [0.75, 0.25, 0, 1.5]),
        (["1", ".", "..", " : ", "***"], [1, None, None, None, None]),
        (["1", "nan", "Null", "n/A", " ? "], [1, None, None, None, None]),
    ],
)
def test_numbers_are_read_as_written(cells, values, column):
    assert column(*cells).values["x"] == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.234", "5.678"], "'1.234' in line 2 .* decimal='.' or decimal=','"),
        (["12", "1,234"], "'1,234' in line 3"),
        (["1.5", "2.5", "3,5"], "line 4 .* '3,5' does not fit the decimal mark"),
        (["1", "2", "few"], "line 4 .* 'few' is not a number.*na='few'.*categorical='x'"),
        (["unknown"] * 50 + list(range(20)), "'unknown' is not a number"),
        (["1", "2", "1,23,4"], "is not a number"),
        (["1", "2", "10²"], "is not a number"),
        (["1", "-inf"], "line 3 .* infinite"),
        (["1", "1e999"], "line 3 .* infinite"),
        (["$1", "€2"], "'€2' is not in \\$"),
        (["1.5", "2.5", "3 kg"], "Remove the unit"),
        (["1 kg", "2 kg", "2 kg", "3 g"], "line 5 .* '3 g' is not in kg"),
        (["1%", "2%", "3"], "line 4 .* '3' is not in %"),
        (["10:00", "11:00", "12:00", "45:10"], "'45:10' is not a time of day"),
        (["01/02/2024", "03/04/2024"], "day-first or month-first.*date_format='%d/%m/%Y'"),
        (["24-01-15", "24-02-16"], "day-first or year-first"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "line 4 .* not a day-first date"),
        (["2024-01-01", "2024-02-30"], "line 3 .* not a date"),
    ],
)
def test_a_doubtful_cell_gets_a_message(cells, message, column):
    with pytest.raises(InputError, match=message):
        column(*cells)


def test_the_rest_of_the_file_settles_a_mark(saved):
    assert read(saved("x;y\n1.234;2,5\n")).values["x"] == [1234]
    assert read(saved("x;y\n1.234;2.5\n")).values["x"] == [1.234]
    assert read(saved('x,y\n1.234,"1,234"\n')).values == {"x": [1.234], "y": [1234]}
    assert read(saved("x;y\n1.234;2\n"), decimal=",").values["x"] == [1234]


def test_an_ambiguous_column_that_is_not_in_use_is_no_error(saved):
    assert read(saved("x;d;y\n1.234;01/02/2024;2\n"), ["y"]).values == {"y": [2]}


@pytest.mark.parametrize(
    ("usual", "late", "values"),
    [
        ("7", "2.6", (7, 2.6)),
        ("7", "2,6", (7, 2.6)),
        ("7", "1,234.5", (7, 1234.5)),
        ("7.5", "NA", (7.5, None)),
        ("1.234", "1.234,5", (1234, 1234.5)),
        ("", "2,5", (None, 2.5)),
        ("NA", "red", (None, "red")),
        ("", "13/01/2024", (None, day(2024, 1, 13))),
        ("01/02/2024", "02/13/2024", (day(2024, 1, 2), day(2024, 2, 13))),
        ("red", "grün", ("red", "grün")),
    ],
)
def test_a_cell_far_below_the_sample_is_read_rightly(usual, late, values, column, small_blocks):
    assert column(*[usual] * 600, late).values["x"] == [values[0]] * 600 + [values[1]]


def test_a_decimal_first_met_at_row_150_000_is_kept(column):
    assert column(*[12345] * 149_999, 2.6).values["x"][-2:] == [12345, 2.6]


def test_a_late_ambiguous_number_is_not_guessed(column, small_blocks):
    with pytest.raises(InputError, match="line 602"):
        column(*[7] * 600, "1.234")


def test_numbers_below_a_long_run_of_one_word_do_not_become_labels(column, small_blocks):
    with pytest.raises(InputError, match="'-' is not a number"):
        column(*["-"] * 600, *range(300))


def test_a_late_windows_1252_letter_is_read_and_noted(saved, small_blocks):
    result = read(saved(("x,y\n" + "1,a\n" * 600 + "2,é\n").encode("cp1252")))
    assert (result.values["y"][-1], list(result.notes)) == ("é", ["encoding"])


def test_a_reread_crosses_processes(saved, small_blocks):
    with (
        open_table(saved("x,y\n" + "1,\n" * 600 + "2,3\n"), ReadingOptions()) as table,
        pytest.raises(Reread) as raised,
    ):
        list(table.batches(table.types(["y"])))
    assert pickle.loads(pickle.dumps(raised.value)).types == {"y": NUMBER}


def test_more_cells_can_be_declared_missing(column):
    assert column("1.5", "9999", "9999.0", "-", na=("9999", "-")).values["x"] == [1.5, None, None, None]
    assert column("red", "none", na=("none",)).values["x"] == ["red", None]
    assert read({"x": [1, 9999]}, na=("9999",)).values["x"] == [1, None]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("2024/3/5", day(2024, 3, 5)),
        ("5th March 2024", day(2024, 3, 5)),
        ("Tue, 05 Mar 2024 06:00:00 GMT", day(2024, 3, 5) + 0.25),
        ("05MAR2024", day(2024, 3, 5)),
        ("5-Sept-24", day(2024, 9, 5)),
        ("August 21st, 2024", day(2024, 8, 21)),
        ("25/03/24", day(2024, 3, 25)),
        ("03/03/2024", day(2024, 3, 3)),
        ("3/25/2024 6:00 PM", day(2024, 3, 25) + 0.75),
        ("3/25/2024 12:00 AM", day(2024, 3, 25)),
        ("2024-03-05T08:00:00+02:00", day(2024, 3, 5) + 0.25),
        ("1969-12-31 18:00", -0.25),
        ("2024-03", day(2024, 3, 1)),
    ],
)
def test_a_date_is_days_since_1970(cell, value, column):
    assert column(cell).values["x"] == [value]


def test_a_date_format_settles_the_order_and_finds_other_dates(column):
    assert column("01/02/2024", date_format="%m/%d/%Y").values["x"] == [day(2024, 1, 2)]
    assert column("1/2/24", date_format="%d/%m/%Y").values["x"] == [day(2024, 2, 1)]
    assert column("20240102", date_format="%Y%m%d").values["x"] == [day(2024, 1, 2)]
    with pytest.raises(InputError, match="date_format"):
        column("2024-01-02 03", date_format="%Y-%m-%d %H")


@pytest.mark.parametrize(
    "cells",
    [
        ["2011-12", "2012-13"],
        ["1.2.10", "1.3.11"],
        ["1Story", "2Story"],
        ["1Fam", "2Story", "1Fam"],
        ["4th", "5th", "6th"],
        ["1 May", "2 May"],
        ["control", "1 mg", "2 mg"],
        ["1 day", "1 week", "1 month"],
        ["1a", "2a", "1b"],
        ["4A", "5A", "4B"],
        ["Na", "K"],
        ["1Fam", "1Fam", "Duplex", "Twnhs"],
    ],
)
def test_labels_that_resemble_something_else_stay_labels(cells, column):
    assert column(*cells).values["x"] == cells


def test_codes_and_booleans_are_spelled_alike_from_every_format(column):
    for codes in ([20, 30], [20.0, 30.0], ["20", "30.0"]):
        assert read({"x": codes}, categorical=("X",)).values["x"] == ["20", "30"]
    assert column("020", "1.10", categorical=("x",)).values["x"] == ["020", "1.10"]
    assert column("TRUE", "False").values == read({"x": [True, False]}).values == {"x": ["true", "false"]}


def test_a_new_file_is_read_as_in_training_only_where_it_is_ambiguous(column):
    dates, numbers = column("13/01/2024").types, column("1,5").types
    assert column("01/02/2024", trained=dates).values["x"] == [day(2024, 2, 1)]
    assert column("01/02/2024", "01/13/2024", trained=dates).values["x"] == [day(2024, 1, 2), day(2024, 1, 13)]
    assert column("1.234", trained=numbers).values["x"] == [1234]
    assert column("1.234", "2.5", trained=numbers).values["x"] == [1.234, 2.5]
    assert column("20", trained=column("red").types).values["x"] == ["20"]


def test_predicting_keeps_every_row_and_says_what_is_wrong_with_it(saved):
    path = saved("note,x\n a ,1.50\nb,few\nc,inf\nd,\n")
    (batch,) = read(path, trained={"x": NUMBER}, keep_raw=True).batches
    assert batch.frame["x"].to_list() == [1.5, None, None, None]
    assert batch.raw.rows() == [(" a ", "1.50"), ("b", "few"), ("c", "inf"), ("d", None)]
    assert batch.problems == {1: "'few' in 'x' is not a number", 2: "'inf' in 'x' is infinite"}


def test_blank_lines_in_one_column_keep_their_places_across_blocks(saved, small_blocks):
    result = read(saved("x\n" + "1\n\n\n" * 700), trained={"x": NUMBER}, keep_raw=True)
    assert result.values["x"] == ([1, None, None] * 700)[:-2]


def test_spellings_merge_into_the_commonest():
    levels, (note,) = merge_spellings("zone", {"north": 1, "North": 5, "EAST": 2, "east": 2, "west": 1}, None)
    assert levels == {"north": "North", "North": "North", "EAST": "EAST", "east": "EAST", "west": "west"}
    assert "'north' as 'North'" in note.message


def test_short_codes_that_differ_in_case_need_a_decision():
    counts = {"Aa": 1, "aa": 2}
    with pytest.raises(InputError, match=r"'Aa' and 'aa'.*label_case"):
        merge_spellings("gene", counts, None)
    assert merge_spellings("gene", counts, "keep") == ({"Aa": "Aa", "aa": "aa"}, [])
    assert merge_spellings("gene", counts, "merge")[0] == {"Aa": "aa", "aa": "aa"}


def test_a_lone_ambiguous_column_follows_the_training_file(saved, column):
    assert read(saved("x\n1.234\n", "new.csv"), trained=column("1,5").types).values == {"x": [1234]}


def test_ambiguous_text_in_a_frame_is_not_guessed():
    with pytest.raises(InputError, match="ambiguous"):
        read({"x": ["250.000", "181.000"]})
