"""Fixed effects, and fits by group."""

import numpy as np
import pandas as pd

YEARS = 10


def _random(random, workers):
    return random.integers(round(workers / 23), size=(workers, YEARS))


def _ring(random, workers):
    return np.arange(workers * YEARS).reshape(workers, YEARS) % round(workers / 23)


def _careers(first, moves, destination):
    """Each worker's firm in each year. `destination` gives a new firm for each of an array of old ones."""
    firms = np.repeat(first[:, None], YEARS, axis=1)
    for year in range(1, YEARS):
        firms[moves[:, year], year:] = destination(firms[moves[:, year], year - 1])[:, None]
    return firms


def _movers(random, workers):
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
