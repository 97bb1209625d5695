"""gradfit as a scikit-learn regressor. It needs the `sklearn` extra."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from gradfit.api.fitting import fit_source
from gradfit.arrays import Floats, Matrix, is_sparse
from gradfit.descent.history import History
from gradfit.descent.losses import SQUARED
from gradfit.errors import InputError
from gradfit.fitting.updating import add_rows
from gradfit.messages import warn
from gradfit.model.predict import fitted
from gradfit.objectives.scaling import Line
from gradfit.options import Options
from gradfit.options.conflicts import fit_options
from gradfit.records import replace
from gradfit.routes import MANY_TERMS
from gradfit.sources.opening import open_source

_ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "dtype": (np.float64, np.float32)}
_FITTED = ("coef_", "intercept_", "n_iter_", "loss_curve_", "error_bound_")
_WAITING_CELLS = 2**20
_CELLS_A_BATCH = 50  # what its arrays take up when empty
_CHECKED_CELLS = 2**18


@dataclass
class _Waiting:
    options: Options
    before: dict[str, Any]  # the fitted attributes, without these rows
    batches: list[tuple[Matrix, Floats, Floats | None]] = field(default_factory=list)
    cells: int = 0


def _ordinary(X: Any, y: Any) -> bool:
    """Whether these are small arrays of numbers, dense or CSR, with no value that could be refused."""
    cells = X.data if is_sparse(X) and X.format == "csr" else X
    if not (type(cells) is type(y) is np.ndarray and cells.dtype in _ACCEPTED["dtype"] and y.dtype.kind in "fiu"):
        return False
    shaped = X.ndim == 2 and y.shape == X.shape[:1] and min(X.shape) > 0 and cells.size < _CHECKED_CELLS
    return shaped and bool(np.abs(cells).max(initial=0.0) < 1e30 and np.abs(y).max() < 1e30)


def _ordinary_weights(weights: Any, rows: int) -> bool:
    if weights is None:
        return True
    values = np.asarray(weights)
    if values.shape != (rows,) or values.dtype.kind not in "fiu":
        return False
    return bool(values.min() >= 0 and 1e-20 < values.max() < 1e20)


def _has_summary(estimator: "GradientDescentRegressor") -> bool:
    automatic = estimator.learning_rate is None and estimator.optimizer == "auto"
    return estimator.loss == SQUARED.name and automatic and "cv" not in (estimator.l1, estimator.l2)


class GradientDescentRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Linear regression by gradient descent, with nothing to tune.

    The parameters are the options of `gradfit.fit`, except that `intercept` is called `fit_intercept`.

    Attributes:
        coef_, intercept_: The model, in the units of X and y.
        l1_, l2_: The strengths of the penalties, with the one that "cv" chose.
        n_iter_: The steps that the latest descent took.
        loss_curve_: The cost at each of those steps, from step 0.
        error_bound_: The bound on the distance to the exact optimum.
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        loss: str = "squared",
        huber_delta: float | None = None,
        quantile: float | None = None,
        l1: float | str = 0.0,
        l2: float | str = 0.0,
        penalty_scale: str = "standard",
        nonnegative: bool = False,
        bounds: Any = None,
        optimizer: str = "auto",
        learning_rate: float | None = None,
        steps: int | None = None,
        tolerance: float | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.loss, self.huber_delta, self.quantile = loss, huber_delta, quantile
        self.l1, self.l2, self.penalty_scale = l1, l2, penalty_scale
        self.nonnegative, self.bounds = nonnegative, bounds
        self.optimizer, self.learning_rate, self.steps, self.tolerance = optimizer, learning_rate, steps, tolerance

    def _options(self, sample_weight: Any, rows: int) -> Options:
        given = self.get_params() | {
            "weights": np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
        }
        given["intercept"] = given.pop("fit_intercept")
        if self.optimizer == "auto":
            del given["optimizer"]
        if isinstance(self.bounds, dict):
            places = {name: place for place, name in enumerate(getattr(self, "feature_names_in_", ()))}
            given["bounds"] = {places.get(term, term): ends for term, ends in self.bounds.items()}
        return fit_options(given)

    def _keep(self, line: Line, history: History, error_bound: float) -> Self:
        self._center, self._level = line.center, line.level
        self.coef_, self.intercept_ = line.slopes.copy(), line.intercept
        self.n_iter_, self.loss_curve_, self.error_bound_ = int(history.step[-1]), history.cost, error_bound
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.__dict__.pop("_waiting", None)
        X, y = self._validated(X, y, reset=True, least_rows=2)
        options = self._options(sample_weight, len(y))
        if _has_summary(self):  # partial_fit may follow
            options = replace(options, evaluation=replace(options.evaluation, keep_summary=X.shape[1] >= MANY_TERMS))
        with open_source(X, y, options) as source:
            result = fit_source(source, options)
        warn(result.outline.notes)
        assert result.history is not None
        self.l1_, self.l2_ = result.outline.objective.l1, result.outline.objective.l2
        problem = None if result.workings is None else result.workings.problem
        self._summary = None if problem is None or problem.design is None else problem.design.summary
        return self._keep(result.outline.line, result.history, result.error_bound)

    def _validated(self, X: Any, y: Any, reset: bool, least_rows: int = 1) -> tuple[Any, Any]:
        if _ordinary(X, y) and len(y) >= least_rows:
            X, y = validate_data(self, X, y, reset=reset, skip_check_array=True)
        else:
            X, y = validate_data(self, X, y, reset=reset, y_numeric=True, ensure_min_samples=least_rows, **_ACCEPTED)
        return X, y

    @available_if(_has_summary)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model then equals `fit` on all the rows so far, within `error_bound_`.

        Small batches wait, as copies, until the model is next looked at: one descent then serves them all.
        """
        first = "_summary" not in self.__dict__
        X, y = self._validated(X, y, reset=first)
        if not first and self._summary is None:
            raise InputError(
                "partial_fit needs a summary, and fit keeps none for so wide a table. Use fit on all the rows."
            )
        if first or not _ordinary(X, y) or not _ordinary_weights(sample_weight, len(y)):
            self._add_waiting()
            return self._add(X, y, self._options(sample_weight, len(y)))
        if "_waiting" not in self.__dict__:
            self._waiting = _Waiting(self._options(None, len(y)), {name: self.__dict__.pop(name) for name in _FITTED})
        weights = None if sample_weight is None else np.array(sample_weight, float)
        self._waiting.batches.append((X.copy(), y.copy(), weights))
        self._waiting.cells += X.size + _CELLS_A_BATCH
        # They may take as much room as a few summaries.
        return self if self._waiting.cells < max(_WAITING_CELLS, 8 * X.shape[1] ** 2) else self._add_waiting()

    def _add_waiting(self) -> Self:
        if (waiting := self.__dict__.pop("_waiting", None)) is None:
            return self
        self.__dict__.update(waiting.before)
        matrices, targets, weights = zip(*waiting.batches, strict=True)
        X = sparse.vstack([*map(sparse.csr_array, matrices)]) if any(map(is_sparse, matrices)) else np.vstack(matrices)
        options = waiting.options
        if any(own is not None for own in weights):
            filled = [np.ones(len(y)) if own is None else own for y, own in zip(targets, weights, strict=True)]
            options = replace(options, model=replace(options.model, weights=np.concatenate(filled)))
        return self._add(X, np.concatenate(targets), options)

    def _add(self, X: Any, y: Any, options: Options) -> Self:
        old = self.__dict__.get("_summary")
        with open_source(X, y, options) as source:
            prepared = source.prepare(needs_summary=True)
            if prepared.summaries is None and old is not None:  # every weight is zero
                return self
            problem, run = add_rows(old, prepared, options.objective, options.descent)
        if run.failure is not None:
            warnings.warn(run.failure, ConvergenceWarning, stacklevel=3)
        self.l1_, self.l2_ = float(options.objective.l1), float(options.objective.l2)
        self._summary = None if problem.design is None else problem.design.summary
        return self._keep(run.line, run.history, run.error)

    def __getattr__(self, name: str) -> Any:
        if name in _FITTED and "_waiting" in self.__dict__:
            return getattr(self._add_waiting(), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> Any:
        """A saved estimator holds no rows."""
        self._add_waiting()
        return super().__getstate__()

    def set_params(self, **parameters: Any) -> Any:
        self._add_waiting()
        return super().set_params(**parameters)

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, reset=False, **_ACCEPTED)
        return fitted(Line(self.intercept_, self.coef_, self._center, self._level), X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
