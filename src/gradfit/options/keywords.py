"""The options as typed keywords, written from `groups.py` by tests/options/test_keywords.py."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

Texts = str | float | Iterable[str | float]


class RereadingKeywords(TypedDict, total=False):
    separator: str | None
    decimal: Literal[".", ","] | None
    encoding: str | int | None
    header: bool | None
    header_rows: int | None
    names: Texts | None
    skip_rows: int | None
    sheet: str | int | None
    na: Texts | None
    not_na: Texts | None
    where: str | int | None
    totals: Literal["keep", "drop"] | None
    date_format: str | int | None
    first_year: int | None


class RunKeywords(RereadingKeywords, total=False):
    target: str | int | None
    features: Texts | None
    exclude: Texts | None
    formula: str | int | None
    degree: int | None
    intercept: bool | None
    positive: str | int | None
    baseline: str | Mapping[str, Any] | None
    missing: Literal["auto", "drop", "fill", "error"] | None
    momentum: float | None
    cost: Literal["half-mse", "mse", "ssr", "half-ssr"] | None
    start: ArrayLike | None
    standardize: bool | None
    spread: Literal["population", "sample"] | None
    batch_size: int | None
    epochs: int | None
    shuffle: bool | None
    loss: Literal["squared", "huber", "quantile", "logistic", "poisson"] | None
    l2: float | Literal["cv"] | None
    categorical: Texts | None
    numeric: Texts | None
    label_case: Literal["keep", "merge"] | None


class LessonKeywords(RunKeywords, total=False):
    optimizer: Literal["auto", "gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"] | None
    learning_rate: float | None


class ResidualsKeywords(RereadingKeywords, total=False):
    offset: str | ArrayLike | None
    unseen: Literal["blank", "average"] | None


class PredictKeywords(ResidualsKeywords, total=False):
    weights: str | ArrayLike | None
    confidence: float | None
    compiled: bool | None


class ScoreKeywords(ResidualsKeywords, total=False):
    weights: str | ArrayLike | None
    threads: int | None
    compiled: bool | None
    dask: Any


class UpdateKeywords(RereadingKeywords, total=False):
    weights: str | ArrayLike | None
    tolerance: float | None
    threads: int | None
    compiled: bool | None
    dask: Any


class ExplainKeywords(LessonKeywords, total=False):
    weights: str | ArrayLike | None
    seed: int | None


class CheckKeywords(LessonKeywords, total=False):
    steps: int | None


class CompareKeywords(RunKeywords, UpdateKeywords, total=False):
    offset: str | ArrayLike | None
    steps: int | None
    schedule: Literal["constant", "inverse-sqrt", "cosine"] | None
    seed: int | None
    huber_delta: float | None
    l1: float | Literal["cv"] | None
    penalty_scale: Literal["standard", "raw"] | None
    nonnegative: bool | None
    bounds: str | Iterable[Any] | None


class FitKeywords(CompareKeywords, ExplainKeywords, total=False):
    absorb: str | int | Iterable[str | int] | None
    quantile: float | None
    std_errors: Literal["classical", "hc1", "hc2", "hc3", "hac", "cluster"] | None
    lags: int | None
    time: str | int | None
    panel: str | int | None
    cluster: str | ArrayLike | None
    confidence: float | None
    holdout: float | str | None
    folds: int | None
    diagnostics: bool | None
    keep_summary: bool | None
