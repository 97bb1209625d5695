"""What is inferred about a fit, as plain data."""

from msgspec import Struct

from gradfit.arrays import Floats


class Quality(Struct, frozen=True):
    rows_read: int
    rows_used: int
    r_squared: float | None
    centered: bool  # whether R² measures against the mean, or against zero
    rmse: float | None
    exact: bool
    weighted: bool = False


class Inference(Struct, frozen=True):
    kind: str  # a value of the option `std_errors`
    confidence: float
    std_errors: Floats  # intercept first; NaN for a term that has none
    residual_df: int
    test_df: int  # for t and F: one less than the fewest clusters, if there are clusters
    model_df: int
    residual_sd: float | None  # this, adjusted R², AIC and BIC are only for least squares
    adjusted_r_squared: float | None
    f_statistic: float | None
    aic: float | None
    bic: float | None
    clusters: tuple[int, ...] = ()  # how many there are, in each way of clustering
    lags: int | None = None


class InfluentialRow(Struct, frozen=True):
    row: int  # from 1, among the rows read
    cooks_distance: float
    leverage: float
    residual: float  # target − prediction


class Diagnostics(Struct, frozen=True):
    variance_inflation: Floats  # for each term; NaN for one that was left out
    durbin_watson: float | None
    influential: tuple[InfluentialRow, ...]
