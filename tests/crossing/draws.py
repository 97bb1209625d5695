"""A seeded draw: a small table with awkward keys, a container for it, and several features to fit it with."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

START = pd.Timestamp("2021-03-01")

# Five different values of each kind, in their order, and how a level's name is read back.
KEYS = {
    "large integers": (pd.array(10**18 + np.arange(5), dtype="Int64"), int),
    "number-like text": (pd.array(["1.1", "1.10", "1.2", "01.2", "7"], dtype=object), str),
    "float32": (np.array([0.1, 0.2, 0.3, 0.7, 16_777_216], dtype=np.float32), np.float32),
    "dates": (pd.array(START + pd.to_timedelta([0, 1, 2, 40, 400], "D")), pd.Timestamp),
    "close times": (pd.array(START + pd.to_timedelta([0, 100, 200, 300, 1000], "ms")), pd.Timestamp),
    "declared": (pd.Categorical(*[["Mass", "MASS", "mass", "NA", "Ohio"]] * 2), str),
    "words": (pd.array(["ash", "beech", "cedar", "elm", "fir"], dtype=object), str),
}
DOSES = np.array([0.1, 0.2, 0.3, 0.7], dtype=np.float32)

# As they are written in a formula, with their values in pandas.
NUMBERS = {
    "x": lambda rows: rows.x,
    "z": lambda rows: rows.z,
    "year": lambda rows: rows.year,
    "dose": lambda rows: rows.dose,
    "day": lambda rows: (rows.day - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1),
    "log(z)": lambda rows: np.log(rows.z),
    "x^2": lambda rows: rows.x**2,
    "I(x/z)": lambda rows: rows.x / rows.z,
    "I(dose <= 0.2)": lambda rows: rows.dose.isin(DOSES[:2]) | rows.dose.isin([0.1, 0.2]),
    "I(year > 2002)": lambda rows: rows.year > 2002,
    "I(h == 'u')": lambda rows: rows.h == "u",
    "I(day > '2021-09-01')": lambda rows: rows.day > "2021-09-01",
    "max(x, 4)": lambda rows: np.maximum(rows.x, 4),
    "year(day)": lambda rows: rows.day.dt.year,
}
CATEGORIES = {"g": "g", "h": "h", "C(year)": "year", "C(dose)": "dose", "C(id)": "id", "quarter(day)": "quarter"}
INSTRUMENTS = ["q", "q^2"]  # for the term d
CURVES = ("spline(z, 3)", "fourier(day, 365.25, 1)")
TERMS = [
    *([name] for name in (*NUMBERS, *CATEGORIES, *CURVES)),
    ["h", "spline(z, 3)", "spline(z, 3):h"],
    ["x", "x^2"],
    ["x", "g", "x:g"],
    ["g", "h", "g:h"],
    ["x", "z", "x:z"],
    ["z", "z:h"],
    ["C(year)", "x", "x:year"],
    ["C(dose)", "z", "z:dose"],
    ["x", "x:C(year)"],
]
NUMBERS |= {"d": lambda rows: rows.d, "q": lambda rows: rows.q, "q^2": lambda rows: rows.q**2}
CONDITIONS = {
    "x > 2": lambda rows: rows.x > 2,
    "year != 2002": lambda rows: rows.year != 2002,
    "dose <= 0.3": lambda rows: rows.dose.astype(float) < 0.31,
    "dose > 0.1": lambda rows: rows.dose.astype(float) > 0.11,
    "g != 'low'": lambda rows: rows.g.notna() & (rows.g != "low"),
    "day >= '2021-05-01' or h == 'u'": lambda rows: (rows.day >= "2021-05-01") | (rows.h == "u"),
}
KEY_CONDITIONS = {
    "large integers": {"id > 0": range(5), "id != 1000000000000000001": (0, 2, 3, 4)},
    "number-like text": {"id > 0": range(5), "id != '1.10'": (0, 2, 3, 4)},
    "float32": {"id > 0": range(5), "id != 0.2": (0, 2, 3, 4), "id <= 0.7": range(4)},
    "dates": {"id > '2021-03-01'": (1, 2, 3, 4)},
    "close times": {"id > '2020-01-01'": range(5)},
    "declared": {"id != 'MASS'": (0, 2, 3, 4)},
    "words": {"id in ('ash', 'elm', 'fir')": (0, 3, 4)},
}
MEANS = {"logistic": lambda eta: 1 / (1 + np.exp(-eta)), "poisson": np.exp}
TEXT_FILES = ("csv", "two files")
CONTAINERS = ("pandas", "polars", "lazy", "arrow", "parquet", *TEXT_FILES)


@dataclass
class Draw:
    rows: pd.DataFrame
    new_rows: pd.DataFrame
    key: str
    container: str
    target: str
    terms: list[str]
    intercept: bool
    kept: pd.Series  # the rows that meet `where`
    options: dict = field(default_factory=dict)

    @property
    def formula(self):
        right = " + ".join(term for term in self.terms if term != "d") + " - 1" * (not self.intercept)
        return f"{self.target} ~ {right}" + f" | d ~ {' + '.join(INSTRUMENTS)}" * self.instrumented

    @property
    def instrumented(self):
        return "d" in self.terms

    @property
    def penalized(self):
        return bool(self.options.keys() & {"l1", "l2"})

    @property
    def loss(self):
        return self.options.get("loss", "squared")

    def __repr__(self):
        return f"{self.formula!r}, {self.options}, with {self.key} in {self.container}"

    def contained(self, rows, folder):
        rows = rows.reset_index(drop=True)
        path = folder / f"{len(list(folder.iterdir()))}"
        match self.container:
            case "pandas":
                return rows
            case "arrow":
                return pa.Table.from_pandas(rows)
            case "polars" | "lazy":
                declared = {name: pl.Enum(own.cat.categories) for name, own in rows.select_dtypes("category").items()}
                frame = pl.from_pandas(rows).cast(dict.fromkeys(declared, pl.String)).cast(declared)
                return frame.lazy() if self.container == "lazy" else frame
            case "parquet":
                rows.to_parquet(path)
                return path
        parts = [rows] if self.container == "csv" else [rows[: len(rows) // 2], rows[len(rows) // 2 :].iloc[:, ::-1]]
        paths = [path.with_suffix(f".{number}.csv") for number in range(len(parts))]
        for part, own in zip(parts, paths, strict=True):
            part.to_csv(own, index=False)
        return paths


def _table(random, count, key, container):
    codes = random.integers(5, size=count)
    levels = random.integers(3, size=count)
    rows = pd.DataFrame({"x": random.normal(5, 2, count), "z": random.uniform(1, 9, count)})
    rows["year"] = random.integers(2001, 2005, count)
    rows["dose"] = DOSES[random.integers(4, size=count)]
    rows["day"] = START + pd.to_timedelta(random.permutation(2 * count)[:count] * 3, "D")
    rows["quarter"] = "Q" + rows.day.dt.quarter.astype(str)
    rows["g"] = np.array(["low", "mid", "high"], dtype=object)[levels]
    rows["h"] = random.choice(["u", "v"], count).astype(object)
    rows["id"] = KEYS[key][0].take(codes)
    rows["site"] = random.integers(12, size=count)
    rows["w"] = random.uniform(0.2, 3, count)
    signal = 0.3 * rows.x + np.log(rows.z) + 0.5 * levels + 0.4 * codes + 0.1 * rows.site
    rows["y"] = 4 + signal + random.normal(size=count) * (0.3 + rows.z / 9)
    rows["y"] = rows.y.clip(lower=0.5)
    rows["q"] = random.normal(size=count)
    rows["d"] = rows.q + (rows.y - signal) / 2 + random.normal(size=count)
    rows["tick"] = rows.sample(frac=1, random_state=random).groupby("site").cumcount()
    if container in TEXT_FILES:  # text has no float32
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("float32"), str))
        rows = rows.astype({"dose": float} | ({"id": float} if key == "float32" else {}))
    return rows, codes


def draw(seed):
    random = np.random.default_rng(seed)

    def chance(share):
        return random.random() < share

    def one_of(choices):
        return list(choices)[random.integers(len(choices))]

    container = one_of(CONTAINERS)
    key = one_of([name for name in KEYS if name != "declared" or container not in TEXT_FILES])
    count = int(random.integers(150, 260))
    rows, codes = _table(random, count + 20, key, container)
    if container not in TEXT_FILES and chance(0.4):
        rows["g"] = pd.Categorical(rows.g, ["mid", "low", "unused", "high"])
    if chance(0.3):  # a level with one row, which sorts first
        rows.loc[3, "site"] = -1
        rows.loc[3, "h"] = "t" if chance(0.5) else "u"
    if chance(0.2):  # an empty cell
        rows.loc[(rows.g == "high") & (rows.h == "u"), "h"] = "v"
    for name in ("x", "g", "id", "y", "q"):
        if chance(0.25):
            rows.loc[random.random(len(rows)) < 0.05, name] = None
    if chance(0.3):
        rows.loc[random.random(len(rows)) < 0.05, "w"] = 0.0

    options = {}
    terms = list(dict.fromkeys(term for _ in range(random.integers(1, 4)) for term in one_of(TERMS)))
    kept = pd.Series(True, rows.index)
    if chance(0.2):
        options["where"] = one_of(CONDITIONS)
        kept = CONDITIONS[options["where"]](rows)
    elif chance(0.25):
        options["where"] = one_of(KEY_CONDITIONS[key])
        kept = rows.id.notna() & np.isin(codes, KEY_CONDITIONS[key][options["where"]])
    if chance(0.35):
        options["weights"] = "w"
    if chance(0.25):
        options["absorb"] = one_of([["id"], ["site"], ["id", "site"], ["id", "year"], ["id:h"], ["site", "id", "year"]])
    if chance(0.03 if "absorb" in options else 0.25):
        options["by"] = one_of([["id"], ["h"]])
        terms = [term for term in terms[:3] if not {"h", "C(id)"} & {*term.split(":")}] or ["x"]
    if chance(0.04 if "absorb" in options else 0.2):
        options |= one_of([{"l2": 0.1}, {"l1": 0.02}, {"l1": 0.02, "l2": 0.1}])
    if chance(0.04 if "absorb" in options else 0.2):
        options |= one_of([{"loss": "huber", "huber_delta": 1.0}, {"loss": "quantile", "quantile": 0.4}])
    elif chance(0.04 if "absorb" in options else 0.3):
        options["loss"] = one_of(["logistic", "poisson"])
        counts = random.poisson(np.exp((rows.y.fillna(8) - 8) / 3))
        rows["y"] = rows.y * 0 + (counts if options["loss"] == "poisson" else counts > 0)
        if chance(0.15):  # a level with no event
            rows.loc[rows.g == "high", "y"] = 0.0
    if chance(0.03 if "absorb" in options else 0.4 if options.get("loss") == "poisson" else 0.1):
        options["offset"] = "log(z)"
    if chance(0.1) and not options.keys() & {"l1", "l2"}:
        options |= {"std_errors": "hac", "lags": 2, "time": "tick", "panel": "site"}
    elif chance(0.04 if options.keys() & {"l1", "l2"} else 0.3):
        options["std_errors"] = one_of(["hc1", "hc1", "hc2", "hc3"])
    elif chance(0.3) and not options.keys() & {"l1", "l2"}:
        options["cluster"] = "id" if rows.id.notna().all() and options.get("by") != ["id"] and chance(0.5) else "site"
    if chance(0.5) and not options.keys() & {"l1", "l2"}:
        if "g" in terms:
            options["baseline"] = {"g": "mid"}
        elif any("C(year)" in term for term in terms):
            options["baseline"] = {"year": 2003}
    if options.keys() & {"l1", "l2"} or options.get("loss") in ("huber", "quantile"):  # the reference goes by name
        terms = [term for term in terms if not term.startswith(CURVES)] or ["z"]
    if chance(0.01 if options.keys() & {"l1", "l2", "loss", "by", "offset"} else 0.25):
        terms.append("d")
    target = "log(y)" if chance(0.15) and options.get("loss") not in MEANS else "y"
    intercept = not chance(0.15) or bool(options.keys() & {"absorb", "baseline"})
    return Draw(rows[:count], rows[count:], key, container, target, terms, intercept, kept[:count], options)
