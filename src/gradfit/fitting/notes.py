"""The notes on how to read a fit."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from gradfit.certificates.rank import Alias
from gradfit.descent.losses import Likelihood
from gradfit.fitting.fit import Fit
from gradfit.inference.figures import Variation
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.passes.roles import TARGET, TERMS
from gradfit.solvers.automatic import no_optimum
from gradfit.terms.expressions import Call, columns_in, name_of
from gradfit.terms.inverse import invertible
from gradfit.terms.plan import Plan

_MANY_LEVELS = 300


def notes_on(fit: Fit, variation: Variation) -> tuple[Note, ...]:
    notes = fit.account.notes
    if any(0 in levels for levels in emptied_levels(fit).values()):  # another note names what took the baseline's place
        notes = tuple(note for note in notes if note.code != "baselines")
    return *notes, *_on_separation(fit), *_on_columns(fit), *_on_the_run(fit), *_on_the_target(fit, variation)


def _on_separation(fit: Fit) -> Iterator[Note]:
    if (separation := fit.run.separation) is None:
        return
    plan, emptied = fit.plan, emptied_levels(fit)
    names = [f"{name}[{plan.levels[name][level]}]" for name, levels in emptied.items() for level in levels]
    names += [plan.names[term] for term in separation.terms if plan.categories[term] not in emptied]
    message = (
        f"Set aside {counted(separation.rows, 'row')} that {listed(map(quoted, names))} can predict perfectly. For "
        f"such separated rows no finite coefficient is best, so new rows like them get no prediction. A penalty, such "
        f"as {option('l2', 0.01)}, keeps them."
    )
    yield Note("separated-rows", message, warn=True)


def emptied_levels(fit: Fit) -> dict[str, list[int]]:
    """The levels, of categories that are terms by themselves, all of whose rows were set aside as separated."""
    if fit.run.separation is None:
        return {}
    found, plan, shares = {}, fit.plan, fit.problem.summary.moments.mean_with()[TERMS]
    for name, counts in fit.account.level_counts.items():
        own = shares[[category == name for category in plan.categories]]
        own = np.append(1 - own.sum(), own)[-len(counts) :]  # the baseline has the rest
        if name in plan.categories and (levels := np.flatnonzero((own < 1e-12) & (np.array(counts) > 0)).tolist()):
            found[name] = levels
    return found


def _on_columns(fit: Fit) -> Iterator[Note]:
    problem, plan, scaling = fit.problem, fit.plan, fit.problem.scaling
    automatic, aliases = fit.run.optimizer == "auto", fit.aliases
    outcome = "coefficient is 0" if automatic else "coefficient is not determined by the data"
    explained = {scaling.anchor, *(alias.index - 1 for alias in aliases)}
    if constant := [quoted(plan.names[term]) for term in scaling.constant.nonzero()[0] if term not in explained]:
        verb, whose = _agreeing(constant)
        code, cause = "constant-column", f"{listed(constant)} {verb} constant"
        if fit.absorbed:
            code, cause = "collinear-column", f"The fixed effects determine {listed(constant)}"
        yield Note(code, f"{cause}, so {whose} {outcome}.", warn=True)
    if scaling.anchor is not None and scaling.centered:
        yield Note("own-intercept", f"{quoted(plan.names[scaling.anchor])} is constant, and acts as the intercept.")

    if automatic and not problem.objective.penalized:
        yield from _lacking_baselines(fit)

    left_out: dict[str, list[str]] = {}
    for alias in sorted(aliases, key=lambda alias: alias.index):
        categories = {plan.categories[place] for place in (alias.index - 1, *alias.parent_terms)}
        if len(categories) > 1 or None in categories or not problem.objective.penalized:  # else, just two levels of one
            left_out.setdefault(_parents(plan, alias), []).append(quoted(plan.names[alias.index - 1]))
    for parents, children in left_out.items():
        verb, whose = _agreeing(children)
        given = ", given the fixed effects" if fit.absorbed else ""
        message = f"{listed(children)} {verb} collinear with {parents}{given}, so {whose} {outcome}."
        yield Note("collinear-column", message, warn=True)
    if problem.rank.flat is not None:
        entangled = listed(quoted(plan.names[term]) for term in np.flatnonzero(problem.rank.flat[1:]))
        message = f"The data cannot tell {entangled} apart, so their coefficients are one of many equally good sets."
        yield Note("collinear-column", message, warn=True)

    if problem.route == "matrix-free" and (
        large := [name for name, own in plan.levels.items() if len(own) > _MANY_LEVELS]
    ):
        message = (
            f"So many levels make this fit matrix-free. Least squares with {option('absorb', ','.join(large))} fits "
            "their effects without listing them, far faster, and gives standard errors."
        )
        yield Note("could-absorb", message)
    terms = problem.size - int(np.count_nonzero(scaling.fixed))
    if terms > problem.summary.rows and not problem.objective.penalized:
        shortest = automatic and problem.loss.quadratic
        which = "This one has the smallest standardized slopes (minimum norm)" if shortest else "This is one of them"
        message = (
            f"With {terms:,} coefficients and {counted(problem.summary.rows, 'row')}, many fits are equally good. "
            f"{which}; {option('l2', 'cv')} or {option('l1', 'cv')} usually predicts better."
        )
        yield Note("minimum-norm", message, warn=True)


def _lacking_baselines(fit: Fit) -> Iterator[Note]:
    """In a group without the baseline, a level's coefficient keeps its name but is not comparable with others'."""
    plan = fit.plan
    emptied, whose = emptied_levels(fit), "the" if fit.run.separation else "this group's"
    for name in (name for name, rows in fit.account.level_counts.items() if not rows[0] or 0 in emptied.get(name, ())):
        if stand_ins := [alias.index - 1 for alias in fit.aliases if plan.categories[alias.index - 1] == name]:
            baseline, instead = quoted(f"{name}[{plan.levels[name][0]}]"), quoted(plan.names[max(stand_ins)])
            message = f"No row has the baseline {baseline}, so {whose} levels are measured against {instead}."
            yield Note("lacks-baseline", message, warn=True)


def _agreeing(terms: list[str]) -> tuple[str, str]:
    return ("is", "its") if len(terms) == 1 else ("are", "each one's")


def _parents(plan: Plan, alias: Alias) -> str:
    """The terms that determine another. Several levels of one category go by the category's name."""
    own, places = plan.categories[alias.index - 1], alias.parent_terms.tolist()
    levels = Counter(plan.categories[place] for place in places)
    whole = {name for name, count in levels.items() if count > 1} - {None, own}
    names = (plan.categories[place] if plan.categories[place] in whole else plan.names[place] for place in places)
    return listed(map(quoted, dict.fromkeys(names)), 6) or "the intercept"


def _on_the_run(fit: Fit) -> Iterator[Note]:
    run = fit.run
    if run.status == "stopped" and run.optimum.separation is not None:
        yield Note("no-optimum", no_optimum(fit.problem, run.optimum.separation).replace("\n", " "), warn=True)
    elif run.status == "stopped":
        message = (
            f"After the steps that were asked for, the coefficients are {run.error:.2g} from the optimum, in "
            "standardized units."
        )
        yield Note("stopped-short", message)
    if run.recorder.stride > 1:
        yield Note("history-thinned", f"To save memory, the history keeps one step in {run.recorder.stride:,}.")


def _on_the_target(fit: Fit, variation: Variation) -> Iterator[Note]:
    problem, plan = fit.problem, fit.plan
    if fit.run.failure is None and fit.absorbed and fit.absorbed.within_r_squared is None:
        message = f"The fixed effects determine the target {_target(plan)}, so within R² is undefined."
        yield Note("constant-target", message, warn=True)
    elif fit.run.failure is None and variation.r_squared is None:
        yield Note("constant-target", f"The target {_target(plan)} is constant, so R² is undefined.", warn=True)
    elif variation.exact and np.count_nonzero(~problem.scaling.fixed) < problem.summary.rows:
        sizes = np.abs(fit.run.optimum.point.theta[1:])
        involved = listed(quoted(plan.names[term]) for term in np.flatnonzero(sizes > 1e-8 * sizes.max(initial=0.0)))
        message = (
            f"The fit is exact: {_target(plan)} is determined by {involved}. "
            "Standard errors are 0, and there is no t or p. "
            "On real data, this means that the target leaked into the features."
        )
        yield Note("exact-fit", message, warn=True)
    if plan.classes:
        zero, one = map(quoted, plan.classes)
        swap = option("positive", plan.classes[0])
        yield Note("classes", f"In {_target(plan)}, {one} counts as 1 and {zero} as 0. {swap} swaps them.")
    if isinstance(problem.loss, Likelihood):
        return
    if _is_binary(fit):
        logistic = option("loss", "logistic")
        yield Note("binary-target", f"The target is 0 or 1. For predictions that are probabilities, use {logistic}.")
    if not variation.centered:
        yield Note("uncentered-r-squared", "Without an intercept, R² is uncentered: it compares the fit with zero.")
    if isinstance(plan.target, Call):
        message = f"The coefficients and R² are on the scale of {_target(plan)}. {_way_back(plan)}"
        yield Note("transformed-target", message)


def _is_binary(fit: Fit) -> bool:
    """Only then is the variance p(1 − p), short of a coincidence, which the sample would show."""
    moments, sample = fit.problem.summary.moments, fit.account.sample
    share = moments.center[TARGET] + moments.sums[TARGET] / moments.weight
    if not (0 < share < 1 and math.isclose(moments.spread[TARGET] ** 2, share * (1 - share))):
        return False
    return sample is None or bool(np.isin(sample.kept.y, (0, 1)).all())


def _target(plan: Plan) -> str:
    return quoted(name_of(plan.target))


def _way_back(plan: Plan) -> str:
    if not invertible(plan.target):
        return "So are the predictions, since it cannot be turned back into one column."
    column = columns_in(plan.target)[0]
    inverses = {"log": "exp(ŷ)", "log1p": "exp(ŷ) − 1", "log10": "10^ŷ", "log2": "2^ŷ", "sqrt": "ŷ²", "exp": "log(ŷ)"}
    how = next((text for name, text in inverses.items() if plan.target == Call(name, (column,))), "its inverse at ŷ")
    return f"Predictions are {how}, in the units of {quoted(column)}: a median, not a mean."
