"""gradfit as a scikit-learn regressor and classifier. They need the `sklearn` extra."""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data

from gradfit.api.fitting import fit_source
from gradfit.arrays import Floats, is_sparse
from gradfit.descent.losses import LOSSES, SQUARED, Logistic
from gradfit.errors import ConvergenceError, InputError
from gradfit.fitting.updating import fit_summary, merged, summary_of
from gradfit.fitting.workings import Workings
from gradfit.messages import Note, warn
from gradfit.model.model import Model
from gradfit.model.predict import fitted
from gradfit.model.relations import shortest
from gradfit.objectives.scaling import Line
from gradfit.options import EvaluationOptions, Options
from gradfit.options.conflicts import fit_options
from gradfit.passes.block import Block
from gradfit.passes.stream import LocalStream, Stream
from gradfit.passes.summary import Summary, summarize, summarize_around
from gradfit.records import replace
from gradfit.routes import MANY_TERMS, Job
from gradfit.solvers.problems import Problem
from gradfit.solvers.solution import Run
from gradfit.sources.opening import open_source
from gradfit.terms.matrix import dense

_OF_OTHER_RULES = "collinear-column", "constant-column", "minimum-norm"  # notes that `_SHORTEST` replaces
_ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "dtype": (np.float64, np.float32)}
_CHECKED_CELLS = 2**18
_FILLED_CELLS = 2**16  # a sparse batch of this size is quicker with its zeros written out
_SOLVING = threading.RLock()
_LINKED = ("logistic", "poisson")
_SLIGHT_RIDGE = 1e-6
_SEPARATED = (
    "A line predicts some rows perfectly, so no finite coefficients are best. Give l2 to choose among them. "
    f"Until then, the automatic descent takes l2={_SLIGHT_RIDGE:g}."
)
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


def _fitted(X: Any, y: Any, options: Options) -> tuple[Model, Workings]:
    """A run that finds no optimum is returned too."""
    try:
        with open_source(X, y, options) as source:
            result = fit_source(source, options)
    except ConvergenceError as error:
        if (result := error.result).status != "no-optimum":
            raise
    assert result.workings is not None
    return result.outline, result.workings


@dataclass(kw_only=True, eq=False, repr=False)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    """What the regressor and the classifier share."""

    fit_intercept: bool = True
    l1: float | str = 0.0
    l2: float | str = 0.0
    penalty_scale: str = "standard"
    nonnegative: bool = False
    bounds: Any = None
    optimizer: str = "auto"
    learning_rate: float | None = None
    steps: int | None = None
    tolerance: float | None = None
    compiled: bool | None = None

    def _options(self, sample_weight: Any, rows: int, **given: Any) -> Options:
        for field in fields(self):
            if type(value := getattr(self, field.name)) is not type(field.default) or value != field.default:
                given[field.name] = value
        given["intercept"] = given.pop("fit_intercept", None)
        given["weights"] = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
        given["penalty_scale"] = self.penalty_scale if self.l1 or self.l2 else None
        if isinstance(self.bounds, dict):
            places = {name: place for place, name in enumerate(getattr(self, "feature_names_in_", ()))}
            given["bounds"] = {places.get(term, term): ends for term, ends in self.bounds.items()}
        return fit_options(given)

    @contextmanager
    def _whole_or_not_at_all(self) -> Iterator[None]:
        before = self.__dict__.copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _validated(self, X: Any, y: Any, reset: bool, ordinary: bool, least_rows: int = 1) -> Any:
        if ordinary and not reset and X.shape[1] == self.n_features_in_ and "feature_names_in_" not in self.__dict__:
            return X, y
        if ordinary and len(y) >= least_rows:
            return validate_data(self, X, y, reset=reset, skip_check_array=True)
        return validate_data(
            self, X, y, reset=reset, y_numeric=is_regressor(self), ensure_min_samples=least_rows, **_ACCEPTED
        )

    def _fit(self, X: Any, y: Any, options: Options) -> None:
        """Separated rows leave no optimum. A slight ridge gives one that predicts them all but perfectly."""
        model, workings = _fitted(X, y, options)
        if model.descent.status == "no-optimum" or workings.run.separation is not None:
            warnings.warn(_SEPARATED, ConvergenceWarning, stacklevel=3)
            if options.descent.automatic:
                model, workings = _fitted(
                    X, y, replace(options, objective=replace(options.objective, l2=_SLIGHT_RIDGE))
                )
        notes, problem = model.notes, workings.problem
        self._summary: Any = problem and problem.best_summary  # None if the table is too wide for one
        self._plan = model.plan
        self.l1_, self.l2_ = model.objective.l1, model.objective.l2
        if self._keep(problem, workings.run):
            notes = _SHORTEST, *(note for note in notes if note.code not in _OF_OTHER_RULES)
        warn(notes)

    def _keep(self, problem: Problem | None, run: Run) -> bool:
        """Returns whether other coefficients fit as well."""
        short = None if problem is None else shortest(problem, run)
        parameters = run.line.parameters if short is None else short
        self.__dict__.update(coef_=parameters[1:], intercept_=float(parameters[0]), error_bound_=run.error)
        self.__dict__.update(n_iter_=run.steps, loss_curve_=run.history.cost, _unsolved=None)
        return short is not None

    def _linear(self, X: Any) -> Floats:
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, reset=False, ensure_all_finite=False, **_ACCEPTED)
        intercept = float(np.ravel(self.intercept_)[0])
        eta = fitted(Line(intercept, np.ravel(self.coef_), np.zeros(X.shape[1]), intercept), X)
        if not np.isfinite(eta).all():  # which spares a pass over X
            assert_all_finite(X, input_name="X")
        return eta

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class GradientDescentRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Linear regression by gradient descent, with nothing to tune.

    The parameters are the options of `gradfit.fit`, except that `intercept` is called `fit_intercept`.

    Attributes:
        coef_, intercept_: The model, in the units of X and y.
        l1_, l2_: The strengths of the penalties, with the one that "cv" chose.
        n_iter_: The steps that the latest descent took.
        loss_curve_: The cost at each of those steps, from step 0.
        error_bound_: The bound on the distance to the exact optimum.
    """

    loss: str = "squared"
    huber_delta: float | None = None
    quantile: float | None = None

    coef_, intercept_, n_iter_, loss_curve_, error_bound_ = (_Solved() for _ in range(5))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._whole_or_not_at_all():
            X, y = self._validated(X, y, reset=True, ordinary=_ordinary(X, y), least_rows=2)
            options = self._options(sample_weight, len(y))
            # partial_fit may follow. Nothing asks for standard errors, so no pass is spent on robust ones.
            keep_summary = X.shape[1] >= MANY_TERMS and _has_summary(self)
            if keep_summary or self.loss != SQUARED.name:
                options = replace(options, evaluation=EvaluationOptions(keep_summary=keep_summary))
            self._fit(X, y, options)
        return self

    @available_if(_has_summary)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model then equals `fit` on all the rows so far, within `error_bound_`.

        Only their summary is kept. The descent waits until the model is next looked at, and then serves every batch.
        """
        old, ordinary = self.__dict__.get("_summary"), _ordinary(X, y)
        if old is None and "_summary" in self.__dict__:
            raise InputError(
                "partial_fit needs a summary, and fit keeps none for so wide a table. Use fit on all the rows."
            )
        with self._whole_or_not_at_all():
            X, y = self._validated(X, y, old is None, ordinary)
            options = self._options(sample_weight, len(y))
            many_zeros = is_sparse(X) and math.prod(X.shape) > _FILLED_CELLS
            if old is not None and ordinary and not many_zeros and sample_weight is None:
                block = Block(dense(X), y.astype(float), range(len(y)), compiled=self.compiled)
                # Until the weight has doubled, the mean stays within a spread of where it was.
                near = math.frexp(old.weight)[1] == math.frexp(old.weight + len(y))[1]
                new = summarize_around(block, old.center) if near else summarize(block, extremes=False)
                self._add(new, LocalStream(items=[block]), options)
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
            self._summary = merged(self.__dict__.get("_summary"), new, rows, options.model.intercept)
            self._unsolved = options.model.intercept, options.objective, options.descent
            self.l1_, self.l2_ = float(options.objective.l1), float(options.objective.l2)

    def _solved(self) -> dict[str, Any]:
        with _SOLVING:
            if (settings := self.__dict__.get("_unsolved")) is not None:
                intercept, objective, descent = settings
                fit = fit_summary(self._summary, replace(self._plan, intercept=intercept), objective, descent)
                self._keep(fit.problem, fit.run)
                if fit.run.failure is not None:
                    warnings.warn(fit.run.failure, ConvergenceWarning, stacklevel=3)
            return self.__dict__

    def predict(self, X: Any) -> Floats:
        eta = self._linear(X)
        return np.asarray(LOSSES[self.loss]().mean(eta)) if self.loss in _LINKED else eta

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in _LINKED
        return tags


class GradientDescentClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Logistic regression for two classes, with nothing to tune and no penalty unless one is given.

    The parameters and attributes are those of `GradientDescentRegressor`. `coef_` has one row, for `classes_[1]`.
    """

    coef_: Any
    intercept_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._whole_or_not_at_all():
            X, y = self._validated(X, y, reset=True, ordinary=_ordinary(X, y), least_rows=2)
            self.classes_ = unique_labels(y)
            if len(self.classes_) != 2:
                found = f"y has {len(self.classes_)} class{'es' * (len(self.classes_) > 1)}"
                raise InputError(f"Only binary classification is supported, and {found}.")
            self._fit(X, y == self.classes_[1], self._options(sample_weight, len(y), loss=Logistic.name))
            self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])
        return self

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of `classes_[1]`."""
        return self._linear(X)

    def predict_proba(self, X: Any) -> Floats:
        return np.asarray(Logistic().mean(np.outer(self._linear(X), [-1, 1])))

    def predict_log_proba(self, X: Any) -> Floats:
        return np.asarray(-np.logaddexp(0, np.outer(self._linear(X), [1, -1])))

    def predict(self, X: Any) -> Any:
        second = self._linear(X) > 0
        return self.classes_.take(second)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
