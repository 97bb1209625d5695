"""The options of a run: read and checked once, then passed around frozen."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from gradfit.descent.losses import LOSSES, Likelihood, Logistic, ResidualLoss
from gradfit.descent.rules import OPTIMIZERS
from gradfit.errors import InputError
from gradfit.messages import option, quoted, suggestion
from gradfit.options.groups import (
    COSTS,
    DescentOptions,
    EvaluationOptions,
    MachineOptions,
    ModelOptions,
    ObjectiveOptions,
    PanelOptions,
    PredictionOptions,
    ReadingOptions,
)
from gradfit.options.habits import habit_hint
from gradfit.options.values import Expected, Reader, split_at

__all__ = [
    "COSTS",
    "OPTIMIZERS",
    "DescentOptions",
    "EvaluationOptions",
    "MachineOptions",
    "ModelOptions",
    "ObjectiveOptions",
    "Options",
    "ReadingOptions",
    "read_value",
]

GROUPS: dict[str, Any] = {
    "model": ModelOptions,
    "panel": PanelOptions,
    "descent": DescentOptions,
    "objective": ObjectiveOptions,
    "evaluation": EvaluationOptions,
    "prediction": PredictionOptions,
    "reading": ReadingOptions,
    "machines": MachineOptions,
}
FIELDS = {field.name: field for group in GROUPS.values() for field in fields(group)}
_GROUP_OF = {field.name: key for key, group in GROUPS.items() for field in fields(group)}
_DEFAULTS = {key: group() for key, group in GROUPS.items()}


def names_in(*groups: str) -> tuple[str, ...]:
    return tuple(field.name for group in groups for field in fields(GROUPS[group]))


FIT_OPTIONS = names_in(*(group for group in GROUPS if group != "prediction"))
# How to read further rows for a model, which has already settled what its columns mean.
REREADING = tuple(name for name in names_in("reading") if name not in ("categorical", "numeric", "label_case"))


def read_value(name: str, value: Any, read: Reader) -> Any:
    try:
        return read(value)
    except Expected as expected:
        raise InputError(f"{option(name)} must be {expected}. Got {quoted(value)}.") from None


def _split_formula(given: Mapping[str, Any], allowed: tuple[str, ...]) -> dict[str, Any]:
    """What follows the bar in `y ~ x | worker + firm` is the option `absorb`."""
    formula, *rest = split_at("|", given["formula"])
    if not rest:
        return {}
    if "absorb" not in allowed:
        raise InputError("The formula has fixed effects after '|', and they apply only to fit. Leave them out.")
    if "absorb" in given:
        raise InputError(f"The formula has fixed effects after '|', and {option('absorb')} has more. Use one of them.")
    if len(rest) > 1 or "~" not in formula or len(split_at("~", rest[0])) > 1:
        raise InputError(
            "A formula takes one '|', with the fixed effects after it, as in 'y ~ x | worker + firm'. "
            "Instruments are not supported, and a condition with '|' goes inside I()."
        )
    return {"formula": formula, "absorb": (rest[0].strip(),)}


@dataclass(frozen=True)
class Options:
    model: ModelOptions
    panel: PanelOptions
    descent: DescentOptions
    objective: ObjectiveOptions
    evaluation: EvaluationOptions
    prediction: PredictionOptions
    reading: ReadingOptions
    machines: MachineOptions
    given: frozenset[str]

    @property
    def needs_rows(self) -> bool:
        """Whether the descent's steps pass over the rows, since no summary serves them."""
        return not self.objective.loss_class.quadratic or self.descent.batch_size is not None

    @property
    def needing_summary(self) -> list[str]:
        """The options that were changed from their defaults, and that a matrix-free fit cannot serve."""
        if not self.given:
            return []
        changed = [
            name
            for name in ("std_errors", "confidence", "keep_summary", "diagnostics")
            if getattr(self.evaluation, name) != FIELDS[name].default
        ]
        loss = self.objective.loss_class
        robust = ["loss"] * (issubclass(loss, ResidualLoss) and not loss.quadratic)
        started = ["start"] * self.descent.automatic
        return [name for name in ("batch_size", *changed, *robust, *started) if name in self.given]

    @classmethod
    def read(cls, keywords: Mapping[str, Any], allowed: tuple[str, ...] = FIT_OPTIONS) -> "Options":
        """Options from keyword arguments. None stands for an option that was not given."""
        given = {}
        for name, value in keywords.items():
            if name not in FIELDS:
                raise InputError(
                    f"There is no option {quoted(name)}.{habit_hint(name, allowed) or suggestion(name, allowed)}"
                )
            if value is not None:
                if name not in allowed:
                    raise InputError(f"{option(name)} does not apply here. Leave it out.")
                given[name] = read_value(name, value, FIELDS[name].metadata["read"])
        if not given:
            return _NONE_GIVEN
        if "|" in given.get("formula", ""):
            given |= _split_formula(given, allowed)
        changed: dict[str, dict[str, Any]] = {"evaluation": {"std_errors": "cluster"}} if "cluster" in given else {}
        if ("l1" in given or "l2" in given) and "learning_rate" in given and not given.get("standardize"):
            changed["objective"] = {"penalty_scale": "raw"}  # a textbook run penalizes what it descends on
        loss = LOSSES.get(given.get("loss", ""))
        if loss and issubclass(loss, Likelihood) and loss is not Logistic:  # real counts are overdispersed
            changed.setdefault("evaluation", {"std_errors": "hc1"})
        for name, value in given.items():
            changed.setdefault(_GROUP_OF[name], {})[name] = value
        groups = _DEFAULTS | {key: GROUPS[key](**values) for key, values in changed.items()}
        return cls(**groups, given=frozenset(given))


_NONE_GIVEN = Options(**_DEFAULTS, given=frozenset())
