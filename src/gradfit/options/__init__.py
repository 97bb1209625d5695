"""The options of a run: read and checked once, then passed around frozen."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

from gradfit.descent.losses import LOSSES, Likelihood, Logistic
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
_FOREIGN_INSTRUMENTS = (
    r"(?<=[ +~])(?:\(([\w +]+?) ?= ?(?!(?i: *true|false)\b)([^\W\d][\w +]*)\)|\[([^]~]+?) ?~ ?([^]]+)])"
)


def names_in(*groups: str) -> tuple[str, ...]:
    return tuple(name for name in FIELDS if _GROUP_OF[name] in groups)


FIT_OPTIONS = names_in(*(group for group in GROUPS if group != "prediction"))
# How to read further rows for a model, which has already settled what its columns mean.
REREADING = tuple(name for name in names_in("reading") if name not in ("categorical", "numeric", "label_case"))


def read_value(name: str, value: Any, read: Reader) -> Any:
    try:
        return read(value)
    except Expected as expected:
        raise InputError(f"{option(name)} must be {expected}. Got {quoted(value)}.") from None


def _split_formula(given: Mapping[str, Any], allowed: tuple[str, ...]) -> dict[str, Any]:
    """In `y ~ x | worker + firm | d ~ z`, the middle part is the option `absorb`. The others stay in the formula."""
    formula, *rest = split_at("|", given["formula"])
    _refuse_foreign_instruments(formula, rest)
    if not rest:
        return {}
    first_stage = [rest.pop()] if len(split_at("~", rest[-1])) > 1 else []
    if len(rest) > 1 or "~" not in formula or any(len(split_at("~", part)) > 1 for part in rest):
        raise InputError(
            "After a '|' come the fixed effects, and any instruments come last, as in 'y ~ x | worker + firm | d ~ z'. "
            "A condition with '|' goes inside I()."
        )
    if "absorb" not in allowed:
        parts = "fixed effects" if rest else "instruments"
        raise InputError(f"The formula has {parts} after '|', and they apply only to fit. Leave them out.")
    if rest and "absorb" in given:
        raise InputError(f"The formula has fixed effects after '|', and {option('absorb')} has more. Use one of them.")
    return {"formula": "|".join([formula, *first_stage])} | ({"absorb": (rest[0].strip(),)} if rest else {})


def _refuse_foreign_instruments(formula: str, rest: list[str]) -> None:
    """Stata's (d = z) would be read as a condition."""
    found = re.search(_FOREIGN_INSTRUMENTS, formula)
    if found and formula.count("(", 0, found.start()) == formula.count(")", 0, found.start()):
        others = formula[: found.start()].rstrip(" +") + formula[found.end() :]
        parts = re.sub(r"~\s*$", "~ 1", others), *rest, " ~ ".join(filter(None, found.groups()))
        raise InputError(
            f"Instruments go after a '|', as in {quoted(' | '.join(part.strip() for part in parts))}. "
            "To test whether two columns are equal, write ==."
        )


def _implied(given: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The defaults that depend on other options."""
    loss = LOSSES[given.get("loss", "squared")]
    if "cluster" in given:
        yield "std_errors", "cluster"
    elif issubclass(loss, Likelihood) and loss is not Logistic:  # real counts are overdispersed
        yield "std_errors", "hc1"
    if ("l1" in given or "l2" in given) and "learning_rate" in given and not given.get("standardize"):
        yield "penalty_scale", "raw"  # a textbook run penalizes what it descends on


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
    def instrumented(self) -> bool:
        return self.model.formula is not None and len(split_at("|", self.model.formula)) > 1

    def changed(self, *names: str) -> list[str]:
        """Those of these options that were given a value other than their default."""
        given = (name for name in names if name in self.given)
        return [name for name in given if getattr(getattr(self, _GROUP_OF[name]), name) != FIELDS[name].default]

    @property
    def needs_rows(self) -> bool:
        """Whether the descent's steps pass over the rows, since no summary serves them."""
        return not self.objective.loss_class.quadratic or self.descent.batch_size is not None

    @property
    def needing_summary(self) -> list[str]:
        """The options that were changed from their defaults, and that a matrix-free fit cannot serve."""
        if not self.given:
            return []
        refused = "batch_size", "std_errors", "confidence", "keep_summary", "diagnostics"
        return self.changed(*refused, *["loss"] * self.objective.robust, *["start"] * self.descent.automatic)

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
        if "formula" in given:
            given |= _split_formula(given, allowed)
        changed: dict[str, dict[str, Any]] = {}
        for name, value in (*_implied(given), *given.items()):
            changed.setdefault(_GROUP_OF[name], {})[name] = value
        groups = _DEFAULTS | {key: GROUPS[key](**values) for key, values in changed.items()}
        return cls(**groups, given=frozenset(given))


_NONE_GIVEN = Options(**_DEFAULTS, given=frozenset())
