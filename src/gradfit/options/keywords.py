"""The options as typed keywords, written from `groups.py` by tests/options/test_keywords.py."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike


class RereadingKeywords(TypedDict, total=False):
    separator: str | None
    decimal: Literal[".", ","] | None
    encoding: str | int | None
    header: bool | None
    header_rows: int | None
    names: str | float | Iterable[str | float] | None
    skip_rows: int | None
    sheet: str | int | None
    na: str | float | Iterable[str | float] | None
    not_na: str | float | Iterable[str | float] | None
    where: str | int | None
    totals: Literal["keep", "drop"] | None
    date_format: str | int | None
    first_year: int | None


class ModelKeywords(TypedDict, total=False):
    target: str | int | None
    features: str | float | Iterable[str | float] | None
    exclude: str | float | Iterable[str | float] | None
    formula: str | int | None
    degree: int | None
    intercept: bool | None
    weights: str | ArrayLike | None
    offset: str | ArrayLike | None
    positive: str | int | None
    baseline: str | Mapping[str, Any] | None
    missing: Literal["auto", "drop", "fill", "error"] | None


class PanelKeywords(TypedDict, total=False):
    absorb: str | int | Iterable[str | int] | None
    by: str | int | Iterable[str | int] | None


class DescentKeywords(TypedDict, total=False):
    optimizer: Literal["auto", "gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"] | None
    learning_rate: float | None
    momentum: float | None
    steps: int | None
    cost: Literal["half-mse", "mse", "ssr", "half-ssr"] | None
    start: ArrayLike | None
    standardize: bool | None
    spread: Literal["population", "sample"] | None
    tolerance: float | None
    batch_size: int | None
    epochs: int | None
    shuffle: bool | None
    schedule: Literal["constant", "inverse-sqrt", "cosine"] | None
    seed: int | None


class ObjectiveKeywords(TypedDict, total=False):
    loss: Literal["squared", "huber", "quantile", "logistic", "poisson"] | None
    huber_delta: float | None
    quantile: float | None
    l1: float | Literal["cv"] | None
    l2: float | Literal["cv"] | None
    penalty_scale: Literal["standard", "raw"] | None
    nonnegative: bool | None
    bounds: str | Iterable[Any] | None


class EvaluationKeywords(TypedDict, total=False):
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


class PredictionKeywords(TypedDict, total=False):
    unseen: Literal["blank", "average"] | None


class ReadingKeywords(RereadingKeywords, total=False):
    categorical: str | float | Iterable[str | float] | None
    numeric: str | float | Iterable[str | float] | None
    label_case: Literal["keep", "merge"] | None


class MachinesKeywords(TypedDict, total=False):
    threads: int | None
    compiled: bool | None
    dask: Any


class FitKeywords(
    ModelKeywords,
    DescentKeywords,
    ObjectiveKeywords,
    EvaluationKeywords,
    ReadingKeywords,
    MachinesKeywords,
    total=False,
):
    absorb: str | int | Iterable[str | int] | None


class ExplainKeywords(ReadingKeywords, total=False):
    learning_rate: float | None
    cost: Literal["half-mse", "mse", "ssr", "half-ssr"] | None
    start: ArrayLike | None
    standardize: bool | None
    spread: Literal["population", "sample"] | None
    batch_size: int | None
    epochs: int | None
    shuffle: bool | None
    seed: int | None
    optimizer: Literal["auto", "gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"] | None
    momentum: float | None
    loss: Literal["squared", "huber", "quantile", "logistic", "poisson"] | None
    l2: float | Literal["cv"] | None
    target: str | int | None
    features: str | float | Iterable[str | float] | None
    exclude: str | float | Iterable[str | float] | None
    formula: str | int | None
    degree: int | None
    intercept: bool | None
    weights: str | ArrayLike | None
    positive: str | int | None
    baseline: str | Mapping[str, Any] | None
    missing: Literal["auto", "drop", "fill", "error"] | None


class CheckKeywords(ReadingKeywords, total=False):
    learning_rate: float | None
    steps: int | None
    cost: Literal["half-mse", "mse", "ssr", "half-ssr"] | None
    start: ArrayLike | None
    standardize: bool | None
    spread: Literal["population", "sample"] | None
    optimizer: Literal["auto", "gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"] | None
    momentum: float | None
    batch_size: int | None
    epochs: int | None
    shuffle: bool | None
    loss: Literal["squared", "huber", "quantile", "logistic", "poisson"] | None
    l2: float | Literal["cv"] | None
    target: str | int | None
    features: str | float | Iterable[str | float] | None
    exclude: str | float | Iterable[str | float] | None
    formula: str | int | None
    degree: int | None
    intercept: bool | None
    positive: str | int | None
    baseline: str | Mapping[str, Any] | None
    missing: Literal["auto", "drop", "fill", "error"] | None


class CompareKeywords(ModelKeywords, ReadingKeywords, MachinesKeywords, total=False):
    momentum: float | None
    steps: int | None
    cost: Literal["half-mse", "mse", "ssr", "half-ssr"] | None
    start: ArrayLike | None
    standardize: bool | None
    spread: Literal["population", "sample"] | None
    tolerance: float | None
    batch_size: int | None
    epochs: int | None
    shuffle: bool | None
    schedule: Literal["constant", "inverse-sqrt", "cosine"] | None
    seed: int | None
    loss: Literal["squared", "huber", "quantile", "logistic", "poisson"] | None
    huber_delta: float | None
    l1: float | Literal["cv"] | None
    l2: float | Literal["cv"] | None
    penalty_scale: Literal["standard", "raw"] | None
    nonnegative: bool | None
    bounds: str | Iterable[Any] | None


class PredictKeywords(RereadingKeywords, PredictionKeywords, total=False):
    confidence: float | None
    weights: str | ArrayLike | None
    offset: str | ArrayLike | None
    compiled: bool | None


class ResidualsKeywords(RereadingKeywords, PredictionKeywords, total=False):
    offset: str | ArrayLike | None


class ScoreKeywords(RereadingKeywords, PredictionKeywords, MachinesKeywords, total=False):
    weights: str | ArrayLike | None
    offset: str | ArrayLike | None


class UpdateKeywords(RereadingKeywords, MachinesKeywords, total=False):
    weights: str | ArrayLike | None
    tolerance: float | None
