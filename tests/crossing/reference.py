"""What is right for a draw, from pandas, explicit dummies, statsmodels and SciPy."""

import re
from functools import cached_property, reduce
from itertools import product

import numpy as np
import pandas as pd
import statsmodels.api as sm
from crossing.draws import CATEGORIES, CURVES, INSTRUMENTS, KEYS, MEANS, NUMBERS
from scipy import optimize, stats


def columns_of(text):
    return set(re.findall(r"\b(x|z|y|d|q|year|dose|day|g|h|id|site)\b(?!\()", text))


def basis_of(matrix):
    """Orthonormal columns that span the matrix's."""
    sizes = np.linalg.norm(matrix, axis=0)
    vectors, values, _ = np.linalg.svd(matrix[:, sizes > 0] / sizes[sizes > 0], full_matrices=False)
    return vectors[:, values > 1e-10]


def rows_in_use(draw):
    options = draw.options
    needed = columns_of(
        " ".join([draw.formula, *options.get("absorb", []), *options.get("by", []), options.get("offset", "")])
    )
    rows = draw.rows[draw.kept].dropna(subset=sorted(needed))
    if "weights" in options:
        rows = rows[rows.w > 0]
    while True:
        sizes = [
            rows.groupby(names.split(":"), observed=True).y.transform("size") for names in options.get("absorb", [])
        ]
        alone = reduce(np.logical_or, [size == 1 for size in sizes], np.zeros(len(rows), dtype=bool))
        if not alone.any():
            return rows
        rows = rows[~alone]


class Reference:
    """The regression on a dummy for every cell of every term. `whole` are the rows that give the levels."""

    def __init__(self, draw, rows, whole):
        self.draw, self.rows, self.whole = draw, rows, whole
        self.absorbed = draw.options.get("absorb", [])
        self.w = rows.w.to_numpy() if "weights" in draw.options else np.ones(len(rows))
        self.y = np.log(rows.y.to_numpy()) if draw.target == "log(y)" else rows.y.to_numpy()
        self.root = np.sqrt(self.w)

    def offset(self, rows):
        return np.log(rows.z.to_numpy()) if "offset" in self.draw.options else np.zeros(len(rows))

    def separated(self):
        """The rows whose cost some direction takes to its least, at no cost to the others, by a linear program."""
        if self.draw.loss not in MEANS or self.draw.penalized:
            return np.zeros(len(self.rows), dtype=bool)
        x = self.span() / self.root[:, None]
        sides = np.where(self.y == 0, -1, self.draw.loss == "logistic")
        at_an_end, count = sides != 0, np.count_nonzero(sides)
        found = optimize.linprog(
            np.append(np.zeros(self.rank), -np.ones(count)),
            np.hstack([-(sides[:, None] * x)[at_an_end], np.eye(count)]),
            np.zeros(count),
            np.hstack([x, np.zeros((len(x), count))])[~at_an_end],
            np.zeros(len(x) - count),
            [(None, None)] * self.rank + [(0, 1)] * count,
        )
        at_an_end[at_an_end] = found.x[self.rank :] > 0.5
        return at_an_end

    def levels(self, column):
        return self.whole[column].dropna().drop_duplicates().sort_values().tolist()

    def dummy(self, rows, column, level):
        """NaN in a row that has a gap or a new level."""
        known = rows[column].isin(self.levels(column)).to_numpy()
        return np.where(known, rows[column].isin([level]).to_numpy(), np.nan)

    def curves(self, rows, name):
        if name.startswith("fourier"):
            angles = 2 * np.pi * NUMBERS["day"](rows).to_numpy() / 365.25
            return [np.sin(angles), np.cos(angles)]
        knots, z = np.quantile(self.whole.z, [0, 1 / 3, 2 / 3, 1]), rows.z.to_numpy()
        cubes = [
            (np.maximum(z - knot, 0) ** 3 - np.maximum(z - knots[3], 0) ** 3) / (knots[3] - knot) for knot in knots[:3]
        ]
        return [z - knots[0], cubes[0] - cubes[2], cubes[1] - cubes[2]]  # a natural spline, in truncated powers

    def cells(self, rows, term):
        def factor(name):
            if name in NUMBERS:
                return list(np.asarray(NUMBERS[name](rows), dtype=float).reshape(len(rows), -1).T)
            if name in CURVES:
                return self.curves(rows, name)
            column = CATEGORIES.get(name, name)
            return [self.dummy(rows, column, level) for level in self.levels(column)]

        return np.column_stack([np.prod(parts, axis=0) for parts in product(*map(factor, term.split(":")))])

    def design(self, rows, terms=None):
        terms = self.draw.terms if terms is None else terms
        effects = [self.cells(rows, re.sub("year", "C(year)", names)) for names in self.absorbed]
        ones = np.ones((len(rows), int(self.draw.intercept)))
        return np.hstack([ones, *(self.cells(rows, term) for term in terms), *effects])

    def named(self, rows, name):
        """The column that a coefficient's name promises."""
        parts = []
        for factor in re.findall(r"(?:[^:\[]|\[.*?\])+", name):
            if found := re.fullmatch(r"(\w+)(?:\(day\))?\[(.*)\]", factor):
                column, label = found.groups()
                read = {"id": KEYS[self.draw.key][1], "year": int, "dose": np.float32}.get(column, str)
                [level] = [level for level in self.levels(column) if read(level) == read(label)]
                parts.append(self.dummy(rows, column, level))
            else:
                parts.append(np.ones(len(rows)) if name == "(Intercept)" else NUMBERS[factor](rows))
        return np.prod(np.asarray(parts, dtype=float), axis=0)

    def named_design(self, rows, names):
        return np.column_stack([np.empty((len(rows), 0)), *(self.named(rows, name) for name in names)])

    def span(self, terms=None):
        return basis_of(self.design(self.rows, terms) * self.root[:, None])

    def squares(self, terms=None):
        """The residual sum of squares, and the rank."""
        basis, target = self.span(terms), (self.y - self.offset(self.rows)) * self.root
        return np.sum((target - basis @ (basis.T @ target)) ** 2), basis.shape[1]

    @cached_property
    def rank(self):
        return self.span().shape[1]

    def coordinates(self, design):
        """Rows of the design in the basis of `span`, and which of them the training rows determine."""
        training = self.design(self.rows) * self.root[:, None]
        sizes = np.linalg.norm(training, axis=0)
        sizes[sizes == 0] = 1
        found = design / sizes @ np.linalg.pinv(self.span().T @ training / sizes)
        missed = np.abs(found @ (self.span().T @ training / sizes) - design / sizes).max(axis=1)
        return found, missed < 1e-7

    def estimates(self, weighted):
        """The coefficients of these columns, which are weighted, with their covariance and degrees of freedom."""
        x, offset, loss = weighted / self.root[:, None], self.offset(self.rows), self.draw.loss
        count, freedom = len(x), len(x) - self.rank
        if not self.rank:
            return np.zeros(0), np.zeros((0, 0)), freedom
        if loss in MEANS:
            family = sm.families.Binomial() if loss == "logistic" else sm.families.Poisson()
            fit = sm.GLM(self.y, x, family, offset, var_weights=self.w).fit(tol=1e-13)
            curvatures = family.variance(fit.mu)
            residuals, variance = fit.resid_response, 1.0
        else:
            actual = x
            if self.draw.instrumented:
                exogenous = self.span([*self.draw.terms[:-1], *INSTRUMENTS])
                x = exogenous @ (exogenous.T @ weighted) / self.root[:, None]
            fit, curvatures = sm.WLS(self.y - offset, x, self.w).fit(), 1.0
            residuals = self.y - offset - actual @ fit.params
            variance = self.w @ residuals**2 / freedom
        bread = np.linalg.inv(x.T * (self.w * curvatures) @ x)
        scores = x * (self.w * residuals)[:, None]
        default = "cluster" if "cluster" in self.draw.options else "hc1" if loss == "poisson" else "classical"
        match kind := self.draw.options.get("std_errors", default):
            case "classical":
                covariance = bread * variance
            case "hc2" | "hc3":
                covariance = getattr(fit, f"cov_{kind.upper()}")
            case "hc1":
                covariance = bread @ scores.T @ scores @ bread * count / freedom
            case "hac":
                ticks, sites = self.rows.tick.to_numpy(), self.rows.site.to_numpy()
                bartlett = np.maximum(1 - np.abs(ticks - ticks[:, None]) / 3, 0) * (sites == sites[:, None])
                covariance = bread @ scores.T @ bartlett @ scores @ bread * count / freedom
            case "cluster":
                sums = (
                    pd.DataFrame(scores).groupby(pd.factorize(self.rows[self.draw.options["cluster"]])[0]).sum().values
                )
                factor = 1 if loss in MEANS else (count - 1) / (freedom + self._nested_effects())
                freedom = len(sums) - 1
                covariance = bread @ sums.T @ sums @ bread * len(sums) / freedom * factor
        return fit.params, covariance, np.inf if loss in MEANS else freedom

    def _nested_effects(self):
        """The parameters of fixed effects that lie within clusters, which the small-sample factor leaves out."""
        if not self.absorbed:
            return 0
        cluster = self.draw.options["cluster"]
        keys = [self.rows.groupby(names.split(":"), observed=True)[cluster].nunique() for names in self.absorbed]
        return max(0, self.span([]).shape[1] - 1 - sum(len(key) - 1 for key in keys if key.max() > 1))

    def band(self, design, offset):
        """Predictions with 95% confidence intervals."""
        coefficients, covariance, freedom = self.estimates(self.span())
        at, determined = self.coordinates(design)
        reach = stats.t.isf(0.025, freedom) * np.sqrt(np.abs(np.einsum("ij,jk,ik->i", at, covariance, at)))
        return self.in_own_units(
            np.where(determined, at @ coefficients + offset, np.nan)[:, None] + reach[:, None] * [0, -1, 1]
        )

    def in_own_units(self, values):
        return MEANS.get(self.draw.loss, np.exp if self.draw.target == "log(y)" else np.asarray)(values)

    def average_row(self, column, value, before):
        """The design's row at this value of a column: other numbers at their means, and categories in their shares."""
        used = columns_of(" ".join(self.draw.terms)) - {column}
        mixed = sorted(used & {CATEGORIES.get(name) for term in self.draw.terms for name in term.split(":")})
        cells = list(product(*map(self.levels, mixed)))
        rows = self.rows.iloc[[0] * len(cells)].assign(**{column: value})
        for name in used.difference(mixed):
            own = self.rows if name in self.draw.terms else before
            mean = np.average(
                NUMBERS[name](own).astype(float), weights=own.w if "weights" in self.draw.options else None
            )
            rows[name] = pd.Timestamp("1970-01-01") + pd.Timedelta(days=mean) if name == "day" else mean
        shares = np.ones(len(cells))
        for name, levels in zip(mixed, zip(*cells, strict=True), strict=False):
            rows[name] = list(levels)
            counted = before[name][before[name].isin(self.rows[name])]
            shares *= [counted.isin([level]).mean() for level in levels]
        return shares @ self.design(rows)

    def penalty_units(self, x):
        center = np.average(x, axis=0, weights=self.w)
        return np.sqrt(np.average((x - center) ** 2, axis=0, weights=self.w))

    def cost(self, x, intercept, slopes):
        options, eta = self.draw.options, intercept + x @ slopes + self.offset(self.rows)
        r = eta - self.y
        losses = {
            "logistic": lambda: np.logaddexp(0, eta) - self.y * eta,
            "poisson": lambda: -stats.poisson.logpmf(self.y, np.exp(eta)),
            "squared": lambda: r**2 / 2,
            "huber": lambda: np.where(np.abs(r) < 1, r**2 / 2, np.abs(r) - 0.5),
            "quantile": lambda: np.maximum(-0.4 * r, 0.6 * r),
        }
        standard = slopes * self.penalty_units(x)
        penalty = options.get("l1", 0) * np.abs(standard).sum() + options.get("l2", 0) / 2 * standard @ standard
        return np.average(losses[self.draw.loss](), weights=self.w) + penalty

    def lowest_cost(self, x):
        """By SciPy's quasi-Newton method on slopes that are split by sign, with any kink of the loss smoothed away."""
        options, units = self.draw.options, self.penalty_units(x)
        center = np.average(x, axis=0, weights=self.w) * self.draw.intercept
        live = units > 1e-9 * np.abs(x).max(axis=0, initial=0)
        z = (x - center)[:, live] / units[live]
        split = np.column_stack([np.full(len(x), float(self.draw.intercept)), z, -z])
        shares, count = self.w / self.w.sum(), z.shape[1]

        def smoothed(theta, width):
            eta, slopes = split @ theta + self.offset(self.rows), theta[1 : 1 + count] - theta[1 + count :]
            if self.draw.loss in MEANS:
                derivative = MEANS[self.draw.loss](eta) - self.y
                value = shares @ ((np.exp(eta) if self.draw.loss == "poisson" else np.logaddexp(0, eta)) - self.y * eta)
            else:
                ends = {"squared": (-np.inf, np.inf), "huber": (-1, 1), "quantile": (-0.4, 0.6)}[self.draw.loss]
                derivative = np.clip((eta - self.y) / width, *ends)
                value = shares @ (derivative * (eta - self.y) - width * derivative**2 / 2)
            value += options.get("l1", 0) * theta[1:].sum() + options.get("l2", 0) / 2 * slopes @ slopes
            penalty = options.get("l1", 0) + options.get("l2", 0) * np.concatenate([slopes, -slopes])
            return value, (shares * derivative) @ split + np.append(0, penalty)

        theta, bounds = np.zeros(split.shape[1]), [(None, None)] + [(0, None)] * 2 * count
        for width in (0.1, 1e-3, 1e-5) if self.draw.loss == "quantile" else (1.0,):
            settings = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 400}
            theta = optimize.minimize(smoothed, theta, width, "L-BFGS-B", True, bounds=bounds, options=settings).x
        slopes = np.zeros(x.shape[1])
        slopes[live] = (theta[1 : 1 + count] - theta[1 + count :]) / units[live]
        return self.cost(x, theta[0] * self.draw.intercept - center @ slopes, slopes)
