"""An option that cannot apply to a run is an error, never ignored."""

from collections.abc import Iterable, Mapping
from typing import Any

from gradfit.descent.losses import LOSSES, Quantile
from gradfit.errors import InputError
from gradfit.messages import listed, option
from gradfit.options import Options, names_in

_TEXTBOOK_SETTINGS = ("steps", "epochs", "standardize", "spread", "schedule", "momentum")
_PENALTIES = ("l1", "l2", "nonnegative", "bounds")
_DESCENT = names_in("descent")
_OBJECTIVE = names_in("objective")


def refuse(options: Options, names: Iterable[str], reason: str) -> None:
    """Raise if any of these options was given. `reason` follows the option's name."""
    for name in names if options.given else ():
        if name in options.given:
            raise InputError(f"{option(name)} {reason}.")


def fit_options(keywords: Mapping[str, Any]) -> Options:
    options = Options.read(keywords)
    check_conflicts(options)
    return options


def check_conflicts(options: Options) -> None:
    if not options.given:
        return
    if options.model.formula is not None:
        refuse(
            options, ("target", "features", "degree"), f"cannot be combined with {option('formula')}, which says it all"
        )
    if options.instrumented:
        _check_instruments(options)
    if options.panel.by:
        _check_by(options)
    if options.panel.absorb:
        _check_absorb(options)
    if not options.given.isdisjoint(_DESCENT):
        _check_descent(options)
    if not options.given.isdisjoint(_OBJECTIVE):
        _check_objective(options)
    if options.objective.loss != "logistic":
        refuse(options, ("positive",), f"applies only with {option('loss', 'logistic')}")
    _check_evaluation(options)
    _check_time(options)


def _check_by(options: Options) -> None:
    lead = f"cannot be combined with {option('by')}"
    one = f"Fit one group at a time, with {option('where')}"
    refuse(options, ("absorb", "holdout", "folds"), f"{lead}. {one}")
    refuse(options, ("dask",), f"{lead}, which holds its rows in this process's memory")
    if searched := options.objective.searched:
        raise InputError(f"{option(searched, 'cv')} {lead}. {one}, or give a number.")


def _check_absorb(options: Options) -> None:
    lead = f"cannot be combined with {option('absorb')}"
    _check_plain_least_squares(options, lead)
    refuse(options, ("holdout", "folds"), f"{lead}: rows that are held out often have levels that the others lack")
    refuse(options, ("dask",), f"{lead}, which holds its rows in this process's memory")
    refuse(options, options.changed("intercept"), f"{lead}: the effects include an intercept")


def _check_instruments(options: Options) -> None:
    lead = "cannot be combined with instruments"
    _check_plain_least_squares(options, lead)
    refuse(options, ("holdout", "folds"), f"{lead}, whose aim is an effect and not the best prediction")
    refuse(options, ("by",), f"{lead}. Fit one group at a time, with {option('where')}")
    refuse(options, ["missing"] * (options.model.missing == "fill"), f"'fill' {lead}, whose gaps no mean can stand for")


def _check_plain_least_squares(options: Options, lead: str) -> None:
    """Fixed effects and instruments both alter the columns before the descent."""
    textbook = "learning_rate", "batch_size", "start", *options.changed("optimizer"), *_TEXTBOOK_SETTINGS, "shuffle"
    refuse(options, textbook, f"{lead}: the fit needs the automatic descent")
    refuse(options, (*options.changed(*_PENALTIES, "loss"), "offset"), f"{lead}: the fit needs plain least squares")
    unknown = f"{lead}: the fit does not find each row's leverage"
    refuse(options, options.changed("diagnostics"), unknown)
    if (kind := options.evaluation.std_errors) in ("hc2", "hc3"):
        raise InputError(f"{option('std_errors', kind)} {unknown}. Use {option('std_errors', 'hc1')}.")


def _check_descent(options: Options) -> None:
    descent = options.descent
    if descent.automatic:
        leavers = f"{option('learning_rate')}, {option('optimizer')} or {option('batch_size')}"
        reason = f"does not apply to the automatic descent, which stops at its error bound. Add {leavers}"
        refuse(options, _TEXTBOOK_SETTINGS, reason)
    if descent.optimizer == "auto" and not descent.automatic:
        refuse(options, ("optimizer",), f"auto takes no {option('learning_rate')} or {option('batch_size')}")
    if descent.optimizer not in ("momentum", "nesterov", "adam"):
        refuse(options, ("momentum",), f"applies only when {option('optimizer')} is momentum, nesterov or adam")
    if descent.batch_size is not None:
        refuse(options, ("steps",), f"does not apply to mini-batches. Count with {option('epochs')}")
    else:
        refuse(options, ("shuffle",), f"applies only to mini-batches. Add {option('batch_size')}")
    if not descent.standardizes:
        refuse(options, ("spread",), f"applies only with {option('standardize', True)}")
    if descent.steps is not None:
        refuse(options, ("epochs",), f"and {option('steps')} both give a count. Use one")
    evaluation = options.evaluation
    seeded_holdout = evaluation.holdout and not evaluation.holds_out_the_last
    shuffled = descent.batch_size and descent.shuffle
    seeded_folds = (evaluation.folds or options.objective.searched) and evaluation.time is None
    if not (shuffled or seeded_holdout or seeded_folds):
        users = listed(map(option, ("batch_size", "folds", "holdout")))
        refuse(options, ("seed",), f"does not apply, since nothing in this run is random. It serves {users} shares")


def _check_objective(options: Options) -> None:
    objective = options.objective
    descent = options.descent
    for name, loss in LOSSES.items():
        if settings := loss.__dataclass_fields__.keys() - objective.loss_class.__dataclass_fields__.keys():
            refuse(options, sorted(settings), f"applies only with {option('loss', name)}")
    if objective.loss_class is Quantile and not descent.automatic:
        reason = f"cannot be combined with {option('loss', 'quantile')}, whose kink needs the automatic descent"
        refuse(options, ("learning_rate", "batch_size", "optimizer"), reason)
    if objective.robust and descent.automatic:
        refuse(options, ("start",), f"does not apply: {option('loss', objective.loss)} starts from least squares")
    if not options.given & {"l1", "l2"}:
        refuse(options, ("penalty_scale",), f"applies only with {option('l1')} or {option('l2')}")
    if objective.l1 == objective.l2 == "cv":
        raise InputError(f"Only one of {option('l1')} and {option('l2')} can be 'cv'. Give the other a number.")
    kinks = options.changed("l1", "nonnegative", "bounds")
    if kinks and (descent.optimizer not in ("auto", "gd") or descent.batch_size):
        other = "batch_size" if descent.batch_size else "optimizer"
        raise InputError(
            f"{option(kinks[0])} cannot be combined with this {option(other)}: it needs a proximal step over all the "
            f"rows. Use the automatic descent, or {option('optimizer', 'gd')}."
        )


def _check_evaluation(options: Options) -> None:
    evaluation = options.evaluation
    objective = options.objective
    if penalties := options.changed(*_PENALTIES):
        cause = option(penalties[0])
        reason = f"cannot be combined with {cause}: it needs a fit without a penalty or bounds"
        refuse(options, ("std_errors", "confidence", *options.changed("diagnostics")), reason)
        if not (evaluation.folds or evaluation.holdout or objective.searched):
            refuse(options, ("cluster",), f"{reason}, or else {option('folds')} or {option('holdout')} to keep whole")
        if objective.robust:
            reason = f"has nothing to keep with {option('loss', objective.loss)} and {cause}"
            refuse(options, options.changed("keep_summary"), reason)
    elif not objective.loss_class.quadratic:
        reason = f"cannot be combined with {option('loss', objective.loss)}: it needs least squares"
        refuse(options, options.changed("diagnostics"), reason)
        kinds = [*["classical"] * (not objective.robust), "hc1", "hac", "cluster"]
        if evaluation.std_errors not in kinds:
            refuse(
                options, ("std_errors",), f"{evaluation.std_errors} {reason}. Use {', '.join(kinds[:-1])} or cluster"
            )
    if evaluation.std_errors != "hac":
        refuse(options, ("lags",), f"applies only with {option('std_errors', 'hac')}")
    if evaluation.std_errors != "cluster":
        refuse(options, ("cluster",), f"applies only with {option('std_errors', 'cluster')}")
    elif evaluation.cluster is None:
        raise InputError(
            f"{option('std_errors', 'cluster')} needs {option('cluster')}, the column that groups the rows."
        )


def _check_time(options: Options) -> None:
    evaluation = options.evaluation
    hac = option("std_errors", "hac")
    if not (evaluation.needs_time or evaluation.folds or options.objective.searched or evaluation.diagnostics):
        users = f"{hac}, {option('folds')}, {option('diagnostics')} or a holdout of the last rows"
        refuse(options, ("time",), f"applies only with {users}, such as {option('holdout', 'last:0.2')}")
    if evaluation.time is None:
        refuse(options, ("panel",), f"applies only with {option('time')}")
        if evaluation.std_errors == "hac" and options.panel.absorb:
            raise InputError(
                f"With fixed effects, {hac} cannot take the order of the rows for that of time. Name the column that "
                f"orders them with {option('time')}, and in a panel the column of its units with {option('panel')}."
            )
