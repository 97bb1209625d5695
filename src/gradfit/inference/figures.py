"""What is inferred about a fit, as plain data, and the figures that follow from its sums of squares."""

import math
from typing import Any

from msgspec import Struct

from gradfit.arrays import Floats, finite
from gradfit.inference.tests import f_tail, t_critical
from gradfit.records import Count, PositiveCount, Share, Size, Spread, replace


class Quality(Struct, frozen=True):
    rows_read: Count
    rows_used: Count
    r_squared: float | None
    centered: bool  # whether R² measures against the mean, or against zero
    rmse: float | None
    exact: bool
    weighted: bool = False
    deviance: Size | None = None  # these three, of a likelihood
    null_deviance: Size | None = None
    log_likelihood: float | None = None


class Inference(Struct, frozen=True):
    kind: str  # a value of the option `std_errors`
    confidence: Share
    std_errors: Floats  # intercept first; NaN for a term that has none
    residual_df: Count
    # For t and F: with clusters, one less than the fewest. None for a likelihood's z and χ².
    test_df: PositiveCount | None
    model_df: Count
    residual_sd: Spread | None  # this and adjusted R² are only for least squares
    adjusted_r_squared: float | None
    f_statistic: Size | None
    aic: float | None
    bic: float | None
    clusters: tuple[PositiveCount, ...] = ()  # how many there are, in each way of clustering
    lags: int | None = None

    @property
    def f_p(self) -> float | None:
        return None if self.f_statistic is None else f_tail(self.f_statistic, self.model_df, self.test_df)

    def margin(self, errors: Any, confidence: float | None = None) -> Any:
        """Half the width of the confidence intervals for these standard errors."""
        return t_critical(1 - (confidence or self.confidence), self.test_df) * errors


class Variation(Struct, frozen=True):
    """How much the target varies, and how much of that a fit leaves."""

    rows: int
    weight: float
    squares: float  # Σ w r², or the deviance
    total: float  # the same with no terms and no fixed effects; 0 for a constant target
    explainable: float  # the same with no terms, but with any fixed effects
    centered: bool
    log_likelihood: float | None
    least_squares: bool = True
    exact: bool = False
    absorbed: int = 0  # the parameters of any fixed effects
    in_clusters: int = 0  # how many of those clustered errors count
    likelihood: bool = False

    @property
    def r_squared(self) -> float | None:
        return share_explained(self.squares, self.total)

    def quality(self, rows_read: int, weighted: bool) -> Quality:
        rmse = None if self.likelihood else finite(math.sqrt(self.squares / self.weight))
        deviances = map(finite, (self.squares, self.total, self.log_likelihood)) if self.likelihood else ()
        figures = self.r_squared, self.centered, rmse, self.exact, weighted
        return Quality(rows_read or self.rows, self.rows, *figures, *deviances)

    def freedom(self, fitted: int) -> int:
        """The residual degrees of freedom, with this many coefficients."""
        return self.rows - fitted - self.absorbed

    def residual_sd(self, fitted: int) -> float:
        return 0.0 if self.exact else math.sqrt(self.squares / self.freedom(fitted))

    def inference(self, confidence: float, std_errors: Floats, fitted: int, slopes: int, **robust: Any) -> Inference:
        """With classical errors. Another kind brings the fields that differ, such as its `kind` and its F."""
        freedom = self.freedom(fitted)
        sigma = self.residual_sd(fitted) if self.least_squares else None
        adjusted = f = aic = bic = None
        if self.least_squares and self.r_squared is not None:
            adjusted = 1 - (1 - self.r_squared) * (self.rows - self.centered) / freedom
        if sigma and slopes and self.explainable:
            f = max(self.explainable - self.squares, 0.0) / slopes / sigma**2
        if self.log_likelihood is not None:
            aic = 2 * (self.rows - freedom) - 2 * self.log_likelihood
            bic = math.log(self.rows) * (self.rows - freedom) - 2 * self.log_likelihood
        figures = sigma, adjusted, f, aic, bic
        return replace(Inference("classical", confidence, std_errors, freedom, freedom, slopes, *figures), **robust)


def share_explained(squares: float, total: float) -> float | None:
    return finite(1 - squares / total) if total > 0 else None


def gaussian_likelihood(squares: float, rows: int, log_weights: float) -> float | None:
    """The log-likelihood of least squares, at the best variance."""
    return (log_weights - rows * (math.log(2 * math.pi * squares / rows) + 1)) / 2 if squares > 0 else None


class InfluentialRow(Struct, frozen=True):
    row: Count  # from 1, among the rows read
    cooks_distance: float
    leverage: float
    residual: float  # target − prediction


class Diagnostics(Struct, frozen=True):
    variance_inflation: Floats  # for each term; NaN for one that was left out
    durbin_watson: float | None
    influential: tuple[InfluentialRow, ...]
