"""The files of R, Weka, Stata, SPSS and SAS, and what pandas records in Arrow's formats."""

import gzip
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import rdata
from pytest import approx
from tables.reading import day, read

import gradfit
from gradfit import InputError

FRAME = pd.DataFrame(
    {
        "n": pd.Categorical([20, 10, 30, 10] * 2),
        "o": pd.Categorical(["lo", "hi", "mid", None] * 2, ["lo", "mid", "hi", "top"], ordered=True),
        "u": pd.Categorical(["NA", "MASS", "Mass", "NA"] * 2, ["NA", "Mass", "MASS"]),
        "y": [1.0, 4, 2, 8, 3, 5, 7, 9],
    },
    pd.Index([7, 3, 5, 9, 1, 2, 6, 8], name="k"),
)


def stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


SAVERS = {
    "parquet": pd.DataFrame.to_parquet,
    "row groups": lambda frame, path: frame.to_parquet(path, row_group_size=2),
    "feather": pd.DataFrame.to_feather,
    "stream": stream,
    "json": lambda frame, path: frame.to_json(path, orient="table"),
    "table": lambda frame, _: pa.Table.from_pandas(frame),
}


@pytest.mark.parametrize("form", SAVERS)
def test_a_saved_frame_keeps_its_categories_and_its_index(form, tmp_path):
    data = SAVERS[form](FRAME, tmp_path / "t") or tmp_path / "t"
    for name, terms in {"n": ["n[20]", "n[30]"], "o": ["o[mid]", "o[hi]"], "u": ["u[Mass]", "u[MASS]"]}.items():
        result = gradfit.fit(data, f"y ~ {name}")
        assert result.terms == terms
        assert result.predict(data) == approx(FRAME.groupby(name)["y"].transform("mean"), nan_ok=True)
    assert "k" not in gradfit.fit(data, target="y", exclude="o,u").terms


def test_the_bins_of_pandas_stop_nothing_unless_they_are_used(tmp_path):
    FRAME.drop(columns="o").assign(bins=pd.cut(FRAME["y"], 2)).to_feather(tmp_path / "t")
    assert gradfit.fit(tmp_path / "t", "y ~ n").terms == ["n[20]", "n[30]"]


def test_an_arrow_stream_may_have_a_long_schema(tmp_path):
    pl.from_numpy(np.ones((2, 2000))).write_ipc_stream(tmp_path / "t")
    assert len(read(tmp_path / "t").values) == 2000


@pytest.mark.parametrize("settings", [{}, {"compression": "xz"}, {"file_format": "ascii", "compression": None}])
def test_an_r_data_frame_is_read_with_its_factors(settings, tmp_path):
    frame = pd.DataFrame(
        {"x": [1.5, np.nan], "n": pd.array([None, 2], "Int32"), "s": pd.Series(["é", "b"], dtype=object)}
    )
    frame["f"] = pd.Categorical(["a", "b"], pd.Index(["b", "a"], dtype=object))
    rdata.write_rds(tmp_path / "t.rds", frame, **settings)
    rdata.write_rda(tmp_path / "t.rda", {"size": np.array([1]), "cars": frame}, **settings)
    for name in ("t.rds", "t.rda"):
        found = read(tmp_path / name)
        assert found.values == {"x": [1.5, None], "n": [None, 2], "s": ["é", "b"], "f": ["a", "b"]}
        assert found.types["f"].levels == ("b", "a")


def test_sheet_chooses_among_the_data_frames_of_an_r_file(tmp_path, monkeypatch):
    rdata.write_rda(path := tmp_path / "t.RData", {"a": pd.DataFrame({"x": [1.0]}), "b": pd.DataFrame({"x": [2.0]})})
    assert read(path, sheet="b").values == {"x": [2]}
    with pytest.raises(InputError, match=r"'a' and 'b'.*sheet='a'"):
        read(path)
    path.write_bytes(gzip.decompress(path.read_bytes())[:-30])
    with pytest.raises(InputError, match="truncated"):
        read(path)
    rdata.write_rds(path, np.ones(3))
    with pytest.raises(InputError, match="no data frame"):
        read(path)
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(InputError, match=r"gradfit\[formats\]"):
        read(path)


def r_strings(*texts):
    return f"16 {len(texts)} " + " ".join(f"262153 {len(text)} {text}" for text in texts)


def r_object(kind, body, **attributes):
    """In R's ASCII serialization, with the flags for a class and for attributes."""
    pairs = (f"1026 1 262153 {len(name)} {name} {value}" for name, value in attributes.items())
    return f"{kind + 768} {body} {' '.join(pairs)} 254"


def test_the_dates_times_and_durations_of_r_are_days(saved):
    columns = {
        "d": r_object(14, "2 19723 NA", **{"class": r_strings("Date")}),
        "t": r_object(14, "2 129600 0", **{"class": r_strings("POSIXct", "POSIXt")}),
        "w": r_object(14, "2 36 6", **{"class": r_strings("difftime"), "units": r_strings("hours")}),
    }
    about = {"names": r_strings(*columns), "class": r_strings("tbl_df", "data.frame"), "row.names": "13 2 NA -2"}
    tibble = "A 2 262913 131840 " + r_object(19, "3 " + " ".join(columns.values()), **about)
    found = read(saved(tibble.replace(" ", "\n") + "\n", "t.rds"))
    assert found.values == {"d": [day(2024, 1, 1), None], "t": [1.5, 0], "w": [1.5, 0.25]}
    assert [column.kind for column in found.types.values()] == ["date", "date", "number"]


def test_arff_is_read_with_its_declared_levels(saved):
    header = "% About\n@RELATION r\n@attribute 'größe' numeric\n@attribute g {3,1,é}\n@attribute d date yyyy-MM-dd\n"
    found = read(saved(header + "@data\n1.5,é,2024-01-02\n?,1,2024-01-03\n2,?,?\n", "t.data"))
    assert found.values == {
        "größe": [1.5, None, 2],
        "g": ["é", "1", None],
        "d": [day(2024, 1, 2), day(2024, 1, 3), None],
    }
    assert found.types["g"].levels == ("3", "1", "é")
    for broken in (
        header + "@data\n1.5\n",
        header + "@data\n{0 1.5}\n",
        "@relation r\n@attribute s string\n@data\na\n",
        header,
    ):
        with pytest.raises(InputError):
            read(saved(broken, "t.arff"))


@pytest.mark.parametrize(
    ("write", "shown", "stored", "days"),
    [
        *((pyreadstat.write_dta, shown, 3653 + 19_723, 19_723) for shown in ("%td", "%tdDD/NN/CCYY", "%-td", "%dM_d")),
        *((pyreadstat.write_dta, shown, 3654.5 * 86_400_000, 1.5) for shown in ("%tc", "%tcHH:MM")),
        (pyreadstat.write_dta, "%9.0g", 70, 70),
        *((pyreadstat.write_sav, shown, 70 * 3600, 70 / 24) for shown in ("DTIME11", "TIME8")),
        *((pyreadstat.write_sav, shown, 141_429 * 86_400, 1) for shown in ("ADATE10", "DATETIME20", "MOYR8")),
        (pyreadstat.write_xport, "TIME8", 70 * 3600, 70 / 24),
        (pyreadstat.write_xport, "DDMMYYP10", 3654, 1),
        (pyreadstat.write_xport, "DATETIME20", 3654.5 * 86_400, 1.5),
    ],
)
def test_dates_and_durations_come_from_the_stored_format(write, shown, stored, days, tmp_path):
    write(pl.DataFrame({"t": [float(stored), None], "y": [1.0, 2]}), tmp_path / "t", variable_format={"t": shown})
    assert read(tmp_path / "t").values["t"] == [approx(days), None]


def test_an_old_stata_file_may_have_any_byte_for_its_padding(tmp_path):
    pd.DataFrame({"x": [1.5, 2]}).to_stata(path := tmp_path / "t", version=114, write_index=False)
    path.write_bytes(path.read_bytes()[:3] + b"\x01" + path.read_bytes()[4:])
    assert read(path).values == {"x": [1.5, 2]}


@pytest.mark.parametrize("place", [b"itXs", b"OXNeil"])
def test_a_transport_file_may_be_in_windows_1252(place, tmp_path):
    pyreadstat.write_xport(pl.DataFrame({"g": ["OXNeil"]}), path := tmp_path / "t.xpt", column_labels=["itXs"])
    path.write_bytes(path.read_bytes().replace(place, place.replace(b"X", b"\x92")))
    assert read(path).values == {"g": ["O’Neil" if place == b"OXNeil" else "OXNeil"]}


def test_arff_labels_lose_wekas_backslashes(saved):
    header = "@relation r\n@attribute g {'O\\'x','\\'(0-5]\\'','5\\%'}\n@data\n"
    assert read(saved(header + "'O\\'x'\n'\\'(0-5]\\''\n'5\\%'\n", "t.arff")).values == {"g": ["O'x", "'(0-5]'", "5%"]}


def test_a_portable_spss_file_is_not_taken_for_text(tmp_path):
    pyreadstat.write_por(pd.DataFrame({"x": [1.0, 2.0]}), path := tmp_path / "t.por")
    with pytest.raises(InputError, match="SPSS portable file"):
        read(path)


@pytest.mark.parametrize(("labels", "values"), [({1: "no", 2: "yes"}, ["no", None, "yes"]), ({}, [1, None, 2])])
def test_statas_labelled_kinds_of_gap_are_gaps(labels, values, tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"g": [1, "a", 2]}),
        path := tmp_path / "t.dta",
        variable_value_labels={"g": labels | {"a": "refused"}},
        missing_user_values={"g": ["a"]},
    )
    found = read(path)
    assert (found.values["g"], found.types["g"].levels) == (values, tuple(labels.values()))
