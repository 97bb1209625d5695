"""Between a model and the schema, field by field where their names agree. A rename inside gradfit is undone here."""

from typing import Any, TypeVar

import msgspec
import numpy as np

from gradfit.model.file.checks import check_model
from gradfit.model.file.schema import FORMAT, VERSION, SavedModel
from gradfit.model.model import Model

T = TypeVar("T")
_BESIDE_THE_SLOPES = ("intercept", "level", "center")


def to_schema(model: Model) -> SavedModel:
    fields = to_builtins(model)
    line = fields.pop("line")
    fields |= {name: line[name] for name in _BESIDE_THE_SLOPES}
    fields["coefficients"] = dict(zip(model.plan.names, line["slopes"], strict=True))
    return msgspec.convert(fields | {"format": FORMAT, "version": VERSION}, SavedModel)


def from_schema(saved: SavedModel) -> Model:
    fields = msgspec.to_builtins(saved)
    fields["line"] = {name: fields[name] for name in _BESIDE_THE_SLOPES} | {"slopes": [*saved.coefficients.values()]}
    return from_builtins(fields, Model)


def checked_model(saved: SavedModel) -> Model:
    """Raises ValueError if its parts do not fit together."""
    model = from_schema(saved)
    check_model(model, list(saved.coefficients))
    return model


def to_builtins(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=lambda numbers: numbers.tolist())


def from_builtins(fields: Any, kind: type[T]) -> T:
    return msgspec.convert(fields, kind, dec_hook=_array)


def _array(kind: Any, numbers: Any) -> Any:
    return np.array(numbers, dtype=float)
