"""Fixed effects, instruments, and fits by group."""

import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl

import gradfit
from benchmarks.timing import far_behind, race, target, time_peers

YEARS = 10
KEYS = ["worker", "firm", "year"]
LEAN = {"lean": True, "copy_data": False, "store_data": False}


def _random(random, workers):
    """Each row's firm is any of them."""
    return random.integers(round(workers / 23), size=(workers, YEARS))


def _ring(random, workers):
    """The firms follow in turn down the rows."""
    return np.arange(workers * YEARS).reshape(workers, YEARS) % round(workers / 23)


def _careers(first, moves, destination):
    """Each worker's firm in each year. `destination` gives a new firm for each of an array of old ones."""
    firms = np.repeat(first[:, None], YEARS, axis=1)
    for year in range(1, YEARS):
        firms[moves[:, year], year:] = destination(firms[moves[:, year], year - 1])[:, None]
    return firms


def _movers(random, workers):
    """Firms of Pareto size. 4% of the workers move each year, nine in ten of them within 20 firms."""
    count = workers // 8
    sizes = 1 + random.pareto(1.5, count)

    def anywhere(number):
        return random.choice(count, number, p=sizes / sizes.sum())

    def destination(old):
        near = (old + random.integers(-20, 21, len(old))) % count
        return np.where(random.random(len(old)) < 0.9, near, anywhere(len(old)))

    return _careers(anywhere(workers), random.random((workers, YEARS)) < 0.04, destination)


def _map(random, workers):
    """Firms lie on a square grid, and a tenth of the workers move each year, by two squares at most."""
    side = int((workers / 5) ** 0.5)

    def destination(old):
        return np.ravel_multi_index(np.divmod(old, side) + random.integers(-2, 3, (2, len(old))), (side, side), "clip")

    return _careers(random.integers(side**2, size=workers), random.random((workers, YEARS)) < 0.1, destination)


def _towns(random, workers):
    """Towns of 50 firms. A fifth of the workers move each year, and one move in 500 leaves the town."""
    count = workers // 500 * 50

    def destination(old):
        near = old // 50 * 50 + random.integers(50, size=len(old))
        return np.where(random.random(len(old)) < 0.998, near, random.integers(count, size=len(old)))

    return _careers(random.integers(count, size=workers), random.random((workers, YEARS)) < 0.2, destination)


PANELS = {"random": _random, "ring": _ring, "movers": _movers, "map": _map, "towns": _towns}


def panel(kind: str, rows: int, features: int) -> pd.DataFrame:
    """Each worker has ten yearly rows. Every effect and the noise are standard normal."""
    random, workers = np.random.default_rng(0), rows // YEARS
    keys = {
        "worker": np.arange(rows) // YEARS,
        "firm": PANELS[kind](random, workers).ravel(),
        "year": 2010 + np.arange(rows) % YEARS,
    }
    if kind in ("movers", "towns"):
        order = random.permutation(rows)
        keys = {name: codes[order] for name, codes in keys.items()}
    x = random.normal(size=(features, rows))
    effects = sum(random.normal(size=codes.max() + 1)[codes] for codes in keys.values())
    y = random.normal(size=features) @ x + effects + random.normal(size=rows)
    return pd.DataFrame({"y": y, **{f"x{j}": column for j, column in enumerate(x)}, **keys})


def _by_fereg(formula, table, vcov="iid"):
    import fereg

    return lambda: fereg.feols(formula, table, vcov=vcov, **LEAN).coef()


def _race(kind: str, rows: int, features: int) -> tuple[float, float]:
    """gradfit's seconds, and its lead over fereg."""
    import within

    table, names = panel(kind, rows, features), [f"x{j}" for j in range(features)]
    formula = f"y ~ {' + '.join(names)} | {' + '.join(KEYS)}"
    codes = np.asfortranarray(np.column_stack([pd.factorize(table[key])[0] for key in KEYS]), dtype=np.uint32)

    def by_pyfixest():
        import pyfixest

        return pyfixest.feols(formula, table, vcov="iid", demeaner=pyfixest.LsmrDemeaner(), **LEAN).coef()

    def by_within(**options):
        columns = np.asfortranarray(table[[*names, "y"]])
        demeaned = within.solve_batch(codes, columns, options=within.LsmrOptions(**options)).demeaned
        products = demeaned.T @ demeaned
        return np.linalg.solve(products[:-1, :-1], products[:-1, -1])

    truth = by_within(tol=1e-11) if rows <= 1_000_000 else _by_fereg(formula, table)().to_numpy()
    times = race(
        f"Fixed effects, {kind}, {rows:,} × {features}",
        1 if rows >= 1_000_000 else 0.8,
        lambda: gradfit.fit(table, formula).coefficients,
        {"fereg": _by_fereg(formula, table), **far_behind({"pyfixest, LSMR": by_pyfixest})},
        lambda slopes: float(np.linalg.norm(slopes - truth) / np.linalg.norm(truth)),
        beside=far_behind({"within, from codes, without errors": by_within}),
    )
    return times["gradfit"], times["fereg"] / times["gradfit"]


def fixed_effects(kinds: tuple[str, ...], sizes: tuple[int, ...]) -> None:
    leads = []
    for kind in kinds:
        for features in (1, 10):
            times, own = zip(*(_race(kind, rows, features) for rows in sizes), strict=True)
            leads += [lead for lead, rows in zip(own, sizes, strict=True) if rows >= 1_000_000]
            if len(times) == 2:
                target(f"Fixed effects, {kind} × {features}: ten times the rows", times[1] / times[0], 13, most=True)
    if leads:
        target("Fixed effects, 1,000,000 rows and more: the median lead", float(np.median(leads)), 1.5)


_FIRST_FIT = """
import sys, time, pandas
table, formula = pandas.read_pickle(sys.argv[1]), "y ~ x0 | worker + firm + year"
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def first_fit() -> None:
    """In a new process that has the frame, from the import on."""
    calls = "import gradfit; gradfit.fit(table, formula)", "import fereg; fereg.feols(formula, table, lean=True)"
    for rows, wanted in ((20_000, 0.8), (1_000_000, 1)):
        with tempfile.NamedTemporaryFile(suffix=".pickle") as file:
            panel("movers", rows, 1).to_pickle(file.name)
            commands = ([sys.executable, "-c", _FIRST_FIT.format(call), file.name] for call in calls)
            ours, peer = (min(float(subprocess.check_output(command)) for _ in range(3)) for command in commands)
        print(f"\nThe first fit with fixed effects, {rows:,} rows: gradfit {ours:.3g} s, fereg {peer:.3g} s")
        target(f"The first fit with fixed effects, {rows:,} rows", peer / ours, wanted)


def _race_instruments(rows: int, std_errors: str) -> None:
    from linearmodels import IV2SLS

    table, random = panel("random", rows, 5), np.random.default_rng(1)
    table["d"] = table.x3 + table.x4 + 0.1 * table.y + random.normal(size=rows)
    table["one"], terms, robust = 1.0, ["x0", "x1", "x2"], std_errors != "classical"

    def by_linearmodels():
        model = IV2SLS(table["y"], table[["one", *terms]], table[["d"]], table[["x3", "x4"]])
        return model.fit(cov_type="robust" if robust else "unadjusted").params

    for effects in ("", " | worker + firm + year"):
        formula = f"y ~ {' + '.join(terms)}{effects} | d ~ x3 + x4"
        by_fereg = {"fereg": _by_fereg(formula, table, "hetero" if robust else "iid")}
        truth = by_fereg["fereg"]()["d"]
        race(
            f"Instruments{' and fixed effects' * bool(effects)}, {std_errors} errors, {rows:,} rows",
            5 if rows >= 1_000_000 and not effects else 1,
            lambda formula=formula: gradfit.fit(table, formula, std_errors=std_errors).to_pandas().coefficient,
            by_fereg if effects else {"linearmodels": by_linearmodels},
            lambda slopes, truth=truth: abs(slopes["d"] / truth - 1),
            beside=None if effects else by_fereg,
        )


def instruments() -> None:
    for rows in (1000, 1_000_000):
        for std_errors in ("classical", "hc1"):
            _race_instruments(rows, std_errors)


def groups(count: int = 10_000, rows: int = 100, features: int = 5) -> None:
    import polars_ols  # noqa: F401

    random, names = np.random.default_rng(0), [f"x{j}" for j in range(features)]
    x, group = random.normal(size=(count * rows, features)), np.arange(count * rows) // rows
    y = np.vecdot(x, random.normal(size=(count, features))[group]) + random.normal(size=len(x))
    table = pd.DataFrame({"group": group, **dict(zip(names, x.T, strict=True)), "y": y})
    frame, design = pl.from_pandas(table), np.column_stack([np.ones(len(x)), x])

    def looped():
        parts = zip(design.reshape(count, rows, -1), y.reshape(count, rows), strict=True)
        return np.array([np.linalg.lstsq(*part)[0][1:] for part in parts])

    def by_polars(method):
        fit = pl.col("y").least_squares.ols(*names, add_intercept=True, mode="coefficients", solve_method=method)
        query = frame.lazy().group_by("group").agg(fit).sort("group")
        return lambda: query.collect()["coefficients"].struct.unnest()[names].to_numpy()

    def by_gradfit(data, **options):
        return lambda: gradfit.fit(data, target="y", by="group", **options).groups.lines[0]

    truth = looped()
    times = race(
        f"{count:,} groups of {rows} × {features}",
        3,
        by_gradfit(table),
        {"A loop of lstsq": looped, "polars-ols": by_polars(None), "polars-ols, Cholesky": by_polars("chol")},
        lambda slopes: float(np.abs(slopes - truth).max()),
        beside={"gradfit, rows shuffled": by_gradfit(table.sample(frac=1, random_state=0))},
    )
    others = {"hc1": {"std_errors": "hc1"}, "a ridge": {"l2": 0.1}, "no intercept": {"intercept": False}}
    for name, seconds, _ in time_peers({name: by_gradfit(table, **options) for name, options in others.items()}):
        target(f"The same groups with {name}, over the plain fit", seconds / times["gradfit"], 3, most=True)
