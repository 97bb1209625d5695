"""gradfit as a scikit-learn regressor. It needs the `sklearn` extra."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from gradfit.api.fitting import fit_source
from gradfit.arrays import Floats, is_sparse
from gradfit.descent.losses import SQUARED
from gradfit.errors import InputError
from gradfit.fitting.updating import fit_summary, merged, summary_of
from gradfit.messages import Note, warn
from gradfit.model.predict import fitted
from gradfit.model.relations import shortest
from gradfit.objectives.scaling import Line
from gradfit.options import Options
from gradfit.options.conflicts import fit_options
from gradfit.passes.block import Block
from gradfit.passes.stream import LocalStream, Stream
from gradfit.passes.summary import Summary, summarize
from gradfit.records import replace
from gradfit.routes import MANY_TERMS, Job
from gradfit.solvers.problems import Problem
from gradfit.solvers.solution import Run
from gradfit.sources.opening import open_source

_ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "dtype": (np.float64, np.float32)}
_CHECKED_CELLS = 2**18
_SOLVING = threading.RLock()
_SHORTEST = Note(
    "shortest", "The columns are collinear, so many fits are equally good. This one has the shortest coef_.", warn=True
)


class _Solved:
    """A fitted attribute. If `partial_fit` has added rows, the descent runs before it is read or set."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None or self._name not in estimator._solved():
            raise AttributeError(self._name)
        return vars(estimator)[self._name]

    def __set__(self, estimator: Any, value: Any) -> None:
        estimator._solved()[self._name] = value


def _ordinary(X: Any, y: Any) -> bool:
    """Whether these are small arrays of numbers, dense or CSR, with no value that could be refused."""
    cells = X.data if is_sparse(X) and X.format == "csr" else X
    if not (type(cells) is type(y) is np.ndarray and cells.dtype in _ACCEPTED["dtype"] and y.dtype.kind in "fiu"):
        return False
    shaped = X.ndim == 2 and y.shape == X.shape[:1] and min(X.shape) > 0 and cells.size < _CHECKED_CELLS
    return shaped and bool(np.abs(cells).max(initial=0.0) < 1e30 and np.abs(y).max() < 1e30)


def _has_summary(estimator: "GradientDescentRegressor") -> bool:
    automatic = estimator.learning_rate is None and estimator.optimizer == "auto"
    return estimator.loss == SQUARED.name and automatic and "cv" not in (estimator.l1, estimator.l2)


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return dict(kind().get_params())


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

    coef_, intercept_, n_iter_, loss_curve_, error_bound_ = (_Solved() for _ in range(5))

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
        compiled: bool | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.loss, self.huber_delta, self.quantile = loss, huber_delta, quantile
        self.l1, self.l2, self.penalty_scale = l1, l2, penalty_scale
        self.nonnegative, self.bounds = nonnegative, bounds
        self.optimizer, self.learning_rate, self.steps, self.tolerance = optimizer, learning_rate, steps, tolerance
        self.compiled = compiled

    def _options(self, sample_weight: Any, rows: int) -> Options:
        defaults = _defaults(GradientDescentRegressor)
        given = {name: value for name, default in defaults.items() if (value := getattr(self, name)) is not default}
        given["intercept"] = given.pop("fit_intercept", None)
        given["weights"] = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
        if self.optimizer == "auto":
            given["optimizer"] = None
        if "penalty_scale" in given:
            given.setdefault("l2", 0.0)
        if isinstance(self.bounds, dict):
            places = {name: place for place, name in enumerate(getattr(self, "feature_names_in_", ()))}
            given["bounds"] = {places.get(term, term): ends for term, ends in self.bounds.items()}
        return fit_options(given)

    @contextmanager
    def _whole_or_not_at_all(self) -> Iterator[None]:
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _validated(self, X: Any, y: Any, reset: bool, ordinary: bool, least_rows: int = 1) -> Any:
        if ordinary and not reset and X.shape[1] == self.n_features_in_ and "feature_names_in_" not in vars(self):
            return X, y
        if ordinary and len(y) >= least_rows:
            return validate_data(self, X, y, reset=reset, skip_check_array=True)
        return validate_data(self, X, y, reset=reset, y_numeric=True, ensure_min_samples=least_rows, **_ACCEPTED)

    def _keep(self, problem: Problem | None, run: Run) -> bool:
        """Returns whether other coefficients fit as well."""
        short = problem and shortest(problem, run)
        parameters = run.line.parameters if short is None else short
        vars(self).update(coef_=parameters[1:], intercept_=float(parameters[0]), error_bound_=run.error)
        vars(self).update(n_iter_=run.steps, loss_curve_=run.history.cost, _unsolved=None)
        return short is not None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._whole_or_not_at_all():
            X, y = self._validated(X, y, reset=True, ordinary=_ordinary(X, y), least_rows=2)
            options = self._options(sample_weight, len(y))
            if X.shape[1] >= MANY_TERMS and _has_summary(self):  # partial_fit may follow
                options = replace(options, evaluation=replace(options.evaluation, keep_summary=True))
            with open_source(X, y, options) as source:
                result = fit_source(source, options)
        assert result.workings is not None
        notes, problem, objective = result.outline.notes, result.workings.problem, result.outline.objective
        self._summary, self._plan = problem and problem.best_summary, result.outline.plan
        self.l1_, self.l2_ = objective.l1, objective.l2
        if self._keep(problem, result.workings.run):
            notes = _SHORTEST, *(note for note in notes if note.code not in ("collinear-column", "minimum-norm"))
        warn(notes)
        return self

    @available_if(_has_summary)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model then equals `fit` on all the rows so far, within `error_bound_`.

        Only their summary is kept. The descent waits until the model is next looked at, and then serves every batch.
        """
        old, ordinary = vars(self).get("_summary"), _ordinary(X, y)
        if old is None and "_summary" in vars(self):
            raise InputError(
                "partial_fit needs a summary, and fit keeps none for so wide a table. Use fit on all the rows."
            )
        with self._whole_or_not_at_all():
            X, y = self._validated(X, y, old is None, ordinary)
            options = self._options(sample_weight, len(y))
            if old is not None and ordinary and sample_weight is None and not is_sparse(X):
                block = Block(X, y.astype(float), range(len(y)), compiled=self.compiled)
                self._add(summarize(block), LocalStream(items=[block]), options)
                return self
            with open_source(X, y, options) as source:
                prepared = source.prepare(job=Job(needs_summary=True))
                if prepared.summaries is not None or old is None:  # or else every weight is zero
                    self._plan = prepared.plan
                    self._add(summary_of(prepared), prepared.rows, options)
            if old is None:
                self._solved()
        return self

    def _add(self, new: Summary, rows: Stream[Block], options: Options) -> None:
        with _SOLVING:
            self._summary = merged(vars(self).get("_summary"), new, rows, options.model.intercept)
            self._unsolved = options.model.intercept, options.objective, options.descent
            self.l1_, self.l2_ = float(options.objective.l1), float(options.objective.l2)

    def _solved(self) -> dict[str, Any]:
        with _SOLVING:
            if (settings := vars(self).get("_unsolved")) is not None:
                intercept, objective, descent = settings
                fit = fit_summary(self._summary, replace(self._plan, intercept=intercept), objective, descent)
                self._keep(fit.problem, fit.run)
                if fit.run.failure is not None:
                    warnings.warn(fit.run.failure, ConvergenceWarning, stacklevel=3)
            return vars(self)

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, reset=False, **_ACCEPTED)
        return fitted(Line(self.intercept_, self.coef_, np.zeros(X.shape[1]), self.intercept_), X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
