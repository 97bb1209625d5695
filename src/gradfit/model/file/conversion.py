"""Between a model and the schema, field by field where their names agree. A rename inside gradfit is undone here."""

from typing import Any, cast

import msgspec
import numpy as np

from gradfit.model.file.checks import check_groups, check_model
from gradfit.model.file.schema import FORMAT, VERSION, SavedGroups, SavedModel
from gradfit.model.groups import Groups
from gradfit.model.model import Model
from gradfit.records import replace
from gradfit.solvers.groups import StackedFits

_BESIDE_THE_SLOPES = ("intercept", "level", "center")


def to_schema(fitted: Model | Groups, keep_summary: bool) -> SavedModel | SavedGroups:
    fields = msgspec.to_builtins(fitted, enc_hook=lambda numbers: numbers.tolist(), str_keys=True)
    heading = {"format": FORMAT, "version": VERSION}
    for model, own in _with_fields(fitted, fields):
        line = own.pop("line")
        own |= heading | {name: line[name] for name in _BESIDE_THE_SLOPES}
        own["coefficients"] = dict(zip(model.plan.names, line["slopes"], strict=True))
        own["kept"] = own["kept"] if keep_summary else None
    kind: Any = SavedGroups if isinstance(fitted, Groups) else SavedModel
    return cast(SavedModel, msgspec.json.decode(msgspec.json.encode(fields | heading), type=kind))  # NaN becomes null


def from_schema(saved: SavedModel | SavedGroups) -> Model | Groups:
    """Raises ValueError if its parts do not fit together."""
    fields = msgspec.to_builtins(saved)
    for _, own in _with_fields(saved, fields):
        own["line"] = {name: own[name] for name in _BESIDE_THE_SLOPES} | {"slopes": [*own["coefficients"].values()]}
    kind = Groups if isinstance(saved, SavedGroups) else Model
    fitted = msgspec.convert(fields, kind, dec_hook=lambda _, numbers: np.array(numbers, float), str_keys=True)
    for model, own in _with_fields(fitted, fields):
        check_model(model, list(own["coefficients"]))
    if isinstance(fitted, Groups):
        if not len(fitted.stack.groups):  # an empty list has no shape
            fitted = replace(fitted, stack=StackedFits.joined([], fitted.shared.plan.width))
        check_groups(fitted)
    return cast(Model | Groups, fitted)


def _with_fields(fitted: Any, fields: Any) -> list[tuple[Any, Any]]:
    """Each model that it holds, with that model's part of the fields."""
    if "stack" not in fields:
        return [(fitted, fields)]
    return [(fitted.shared, fields["shared"]), *zip(fitted.apart.values(), fields["apart"].values(), strict=True)]
