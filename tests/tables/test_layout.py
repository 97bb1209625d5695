import pytest
from tables.reading import day, read

from gradfit import InputError
from gradfit.options.groups import ReadingOptions
from gradfit.tables import ColumnType, open_table

XY = {"x": [1, 3], "y": [2, 4]}
NUMBER = ColumnType("number")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,2\n3,4\n", {"column_1": [1, 3], "column_2": [2, 4]}),
        ("Title\n\n1,2\n3,4\n", {"column_1": [1, 3], "column_2": [2, 4]}),
        ("1,\n3,4\n", {"column_1": [1, 3], "column_2": [None, 4]}),
        ("a,NA\nb,4\n", {"column_1": ["a", "b"], "column_2": [None, 4]}),
        ("#f00,1\n#0f0,2\n#00f,3\n", {"column_1": ["#f00", "#0f0", "#00f"], "column_2": [1, 2, 3]}),
        ("1,5;2,5\n3,5;4,5\n", {"column_1": [1.5, 3.5], "column_2": [2.5, 4.5]}),
        ("1,5 2,5\n3,5 4,5\n", {"column_1": [1.5, 3.5], "column_2": [2.5, 4.5]}),
        ("# x,y\n1,2\n3,4\n", XY),
        ("# x y\n1 2\n3 4\n", XY),
        ("% x y\n1 2\n3 4\n", XY),
        ("#x y\n# ---\n1 2\n3 4\n", XY),
        ("# three words here\nx y\n1 2\n3 4\n", XY),
        ('# a 5" pipe, "as built\n# said "so\n# x y\n1 2\n3 4\n', XY),
        ("x y\na 1 2\nb 3 4\n", {"column_1": ["a", "b"], **XY}),
        ("# alone\n1 2\n3 4\n", {"column_1": [1, 3], "column_2": [2, 4]}),
        ("# 5 6\n1 2\n3 4\n", {"column_1": [1, 3], "column_2": [2, 4]}),
        ("# a,b\n# c,d\nx,y\n1,2\n3,4\n", XY),
        ("Sales for 2024\nMade on 3 May\nPage 1 only\nx,y\n1,2\n3,4\n", XY),
        ("One\nTwo\nThree\nFour\nFive\nSix\nSeven\nx,y\n1,2\n3,4\n", XY),
        ("From,Us\nTo,You\n\nx,y,z\n1,a;b,2\n", {"x": [1], "y": ["a;b"], "z": [2]}),
        ("x,y\n\n1,2\n   \n3,4\n", XY),
        ("x,y\n1,2,\n3,4,\n", XY),
        ("x,y,\n1,2\n3,4\n", XY),
        ("x,y\r\r\n1,2\r\r\n3,4\r\r\n", XY),
        ("x,y\r\n1,2\r3,4\n", XY),
        ("x\t y\n1  \t2\n3  \t4\n", XY),
        ('"x" "y"\n"1" 1 2\n"2" 3 4\n', {"column_1": [1, 2], **XY}),
        ("#,x\n1,5\n2,6\n", {"#": [1, 2], "x": [5, 6]}),
        ("# of rooms,x\n1,5\n2,6\n", {"# of rooms": [1, 2], "x": [5, 6]}),
        (",x\n0,5\n1,6\n", {"column_1": [0, 1], "x": [5, 6]}),
        (",,x\na,b,NA\nc,d,6\n", {"column_1": ["a", "c"], "column_2": ["b", "d"], "x": [None, 6]}),
        ("0,1\n0.5,1.5\n2.5,3.5\n", {"0": [0.5, 2.5], "1": [1.5, 3.5]}),
        ("land,2019,2020\nA,5,6\nB,7,8\n", {"land": ["A", "B"], "2019": [5, 7], "2020": [6, 8]}),
        ("a,b\nred,big\nblue,small\n", {"a": ["red", "blue"], "b": ["big", "small"]}),
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("floor area\n1.125\n2.250\n", {"floor area": [1.125, 2.25]}),
        ("the city\nNew York\nSan Jose\n", {"the city": ["New York", "San Jose"]}),
        ("when\n1 Jan 2024\n2 Jan 2024\n", {"when": [day(2024, 1, 1), day(2024, 1, 2)]}),
        ("x\n1\n\n3\n\n\n", {"x": [1, None, 3]}),
        ('x\n1\n""\n', {"x": [1, None]}),
        ("^x$,*\n1,a\n3,b\n", {"^x$": [1, 3], "*": ["a", "b"]}),
        ("a,b\nx^,1\ny,2\n", {"a": ["x^", "y"], "b": [1, 2]}),
    ],
)
def test_the_table_is_found_in_the_file(text, values, saved):
    assert read(saved(text)).values == values


def test_what_was_assumed_is_noted(saved):
    notes = read(saved("Größen\n\n1,2\n3,4\n".encode("cp1252"))).notes
    assert "Windows-1252" in notes["encoding"]
    assert "1 line" in notes["title-lines"]
    assert "column_1" in notes["no-header"]
    assert read(saved("größe,y\n1,2\n")).notes == {}


def test_options_overrule_what_is_found(saved):
    assert read(saved("1,2\n3,4\n"), header=True).values == {"1": [3], "2": [4]}
    assert read(saved("a,b\nc,d\n"), header=False).values == {"column_1": ["a", "c"], "column_2": ["b", "d"]}
    assert read(saved("5,6\n7,8\nx:y\n1:2\n3:4\n"), skip_rows=2, separator=":").values == XY
    assert read(saved("x,y\nЖук,1\n".encode("cp1251")), encoding="cp1251").values["x"] == ["Жук"]
    assert read(saved("x,y\n1,2\n3,4\n".encode("utf-16-le")), encoding="utf-16-le").values == XY


def test_the_names_a_model_expects_settle_a_tiny_file(saved):
    assert read(saved("2020\n5\n"), trained={"2020": NUMBER}).values == {"2020": [5]}
    assert read(saved("red\n"), trained={"column_1": ColumnType("label")}).values == {"column_1": ["red"]}
    assert read(saved("floor area\n1 250\n"), trained={"floor area": NUMBER}).values == {"floor area": [1250]}


def test_names_are_matched_loosely_only_when_one_fits(saved):
    with open_table(saved(",Price,ab,AB,cafe\u0301\n1,2,3,4,5\n"), ReadingOptions()) as table:
        assert table.unnamed == {"column_1"}
        assert [table.find(name) for name in (" PRICE", "AB", "Ab", "CAFÉ", "z")] == ["Price", "AB", None, "café", None]
        with pytest.raises(InputError, match="Did you mean 'Price'"):
            table.resolve("prise")
        with pytest.raises(InputError, match="fits 'ab' and 'AB'"):
            table.resolve("Ab")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,z\n1,2,3\n4,5\n6,7,8\n", "2 fields in line 3 .* 3 columns"),
        ("x,y,z\n1,2,3\n4,5,6,7\n6,7,8\n", "4 fields in line 3 .* 3 columns"),
        ("x,y,z\n1,2,3\n4,5,6,7\n6,7\n1,2,3\n1,2,3\n", "4 fields in line 3"),
        ("x,y\n1,2,5\n3,4,5\n", "3 fields in line 2 .* 2 columns"),
        ('x,y\n1,"a\nb"\n\n2\n3,c\n4,d\n', "1 field in line 5"),
        ('x,y\n1,"a\n2,b\n3,c\n', "quote opens in line 2"),
        ('x,y\n1,"a\n2,"b\n3,c\n', "quote opens in line 2"),
        ("x,y, x\n1,2,3\n", "'x' is repeated .* columns 1 and 3"),
        ("", "empty"),
        ("\n \n", "empty"),
        ("x,y\n", "no rows"),
        ("x,y\nm,1\n1,2\n3,4\n", "line 2 .* 'm' is not a number.*header_rows=2"),
        ("x,y\n<0.5,<0.5\n1,2\n3,4\n", "line 2 .* '<0.5' is not a number"),
        ("x,y\nfew,few\n1,2\n3,4\nfew,5\n6,7\n", "line 2 .* 'few' is not a number"),
    ],
)
def test_a_broken_layout_is_named(text, message, saved):
    with pytest.raises(InputError, match=message):
        read(saved(text), ["x"])


@pytest.mark.parametrize("row", ["4,5", "4,5,6,7", "4,5,6,7\n8,9", '4,"5,6"'])
@pytest.mark.parametrize("names", [["x"], ["x", "y", "z"]])
def test_a_ragged_row_is_found_far_down_whichever_columns_are_read(row, names, saved, small_blocks):
    with pytest.raises(InputError, match="fields in line 502 "):
        read(saved("x,y,z\n" + "1,2,3\n" * 500 + row + "\n" + "1,2,3\n" * 5), names)


def test_places_count_titles_blank_lines_and_lines_within_cells(saved):
    (batch,) = read(saved('Title\nx,y\n1,"a\nb"\n\n2,c\n')).batches
    assert [batch.places.of(row).partition(" of")[0] for row in (0, 1)] == ["line 3", "line 6"]


def test_a_totals_row_is_left_out_and_reported(saved, small_blocks):
    result = read(saved("item;x;mean\n" + "a;1,5;2\n" * 400 + "Grand total;600;2\n;;\n"), ["mean"])
    assert result.values == {"mean": [2] * 400}
    assert "line 402" in result.notes["totals-row"]


def test_a_row_named_total_that_is_no_sum_is_kept_only_when_asked(saved):
    path = saved("firm,x\nShell,5\nBP,6\nTotal,7\n")
    assert read(path, totals="keep").values["x"] == [5, 6, 7]
    with pytest.raises(InputError, match="line 4"):
        read(path)
