"""Instants as ISO 8601 writes them, which are read by the format of the first."""

from datetime import UTC, datetime

import polars as pl
import pytest
from pytest import approx

from gradfit.tables.cells import dates

SPELLINGS = [
    "2024-03-25",
    "2024-03-25 07:08",
    "2024-03-25 07:08:09",
    "2024-03-25T07:08:09.25",
    "2024-03-25T07:08:09Z",
    "2024-03-25T07:08:09.123456+05:30",
    "2024-03-25 07:08:09-08:00",
]


@pytest.mark.parametrize("first", SPELLINGS)
def test_the_first_cell_changes_no_other(first):
    cells = [first, *SPELLINGS]
    moments = [datetime.fromisoformat(cell) for cell in cells]
    expected = [moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400 for moment in moments]
    found = dates.parse(pl.Series([None, *cells, "2024-02-30 07:08:09"]), "day").to_list()
    assert found == approx([None, *expected, None], abs=1e-10)
