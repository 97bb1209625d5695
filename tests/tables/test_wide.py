"""A table is read the same number of times however many columns it has. Else the work would grow with their square."""

import pandas as pd
import pytest
from pyarrow import parquet
from tables.reading import day, read

from gradfit import InputError
from gradfit.tables.formats.delimited import Delimited

# The cells of each column, and the values of the last three.
COLUMNS = {
    "dates": (["2024-01-05", "2024-02-07", "2024-03-09"], [day(2024, 1, 5), day(2024, 2, 7), day(2024, 3, 9)]),
    "short years": (["25/01/98", "26/01/99", "27/01/01"], [day(1998, 1, 25), day(1999, 1, 26), day(2001, 1, 27)]),
    "a late order": (["01/02/2024"] * 80 + ["01/13/2024"], [day(2024, 1, 2), day(2024, 1, 2), day(2024, 1, 13)]),
    "a late mark": (["1,234"] * 150 + ["2,5"], [1.234, 1.234, 2.5]),
    "gaps among words": (["red", "NA", "blue"], ["red", None, "blue"]),
    "gaps among codes": (["EU", "NA", "AS"], ["EU", None, "AS"]),
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("files", [1, 2])
@pytest.mark.parametrize(("cells", "values"), COLUMNS.values(), ids=COLUMNS)
def test_more_columns_take_no_more_readings(saved, monkeypatch, cells, values, files):
    readings = []
    chunks = Delimited.chunks

    def counted(*arguments, **options):
        readings[-1] += 1
        return chunks(*arguments, **options)

    monkeypatch.setattr(Delimited, "chunks", counted)
    for width in (2, 5):
        names = [f"x{number}" for number in range(width)]
        rows = [[*names, "remark"], *([cell] * width + [("NA", "late")[at % 2]] for at, cell in enumerate(cells))]
        path = saved("".join(";".join(row) + "\n" for row in rows))
        readings.append(0)
        result = read([path] * files, names)
        assert [result.values[name][-3:] for name in names] == [values] * width
    assert readings[0] == readings[1]


def test_each_column_keeps_its_own_order_and_century(saved, small_blocks):
    lines = ["a,b,c", *["01/02/98,01/02/24,01/02/2024"] * 200, "13/02/99,01/13/25,01/03/2024"]
    path = saved("\n".join(lines))
    values = read(path, ["a", "b"]).values
    assert (values["a"][0], values["b"][0]) == (day(1998, 2, 1), day(2024, 1, 2))
    with pytest.raises(InputError, match=r"'c' is ambiguous: '01/02/2024' in line 2 "):
        read(path)


def test_the_levels_of_every_stored_category_come_from_one_opening(tmp_path, monkeypatch):
    frame = pd.DataFrame(
        {
            "a": pd.Categorical(["lo", "hi", None], ["lo", "mid", "hi"]),
            "a.b": pd.Categorical(["p", "q", "p"], ["q", "p"]),
            "^n$": pd.Categorical([30, 4, 30]),
            "m": pd.Categorical([2, None, 1]),
            "none": pd.Categorical([None] * 3, pd.Index([], dtype=str)),
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    openings = []
    opened = parquet.ParquetFile
    monkeypatch.setattr(parquet, "ParquetFile", lambda path: openings.append(path) or opened(path))
    types = read(tmp_path / "t.parquet").types
    assert [column.levels for column in types.values()] == [
        ("lo", "mid", "hi"),
        ("q", "p"),
        ("4", "30"),
        ("1", "2"),
        (),
    ]
    assert len(openings) == 1
