"""Between a model and the schema, field by field where their names agree. A rename inside gradfit is undone here."""

from typing import Any

import msgspec
import numpy as np

from gradfit.model.file.schema import FORMAT, VERSION, SavedModel
from gradfit.model.model import Model

_BESIDE_THE_SLOPES = ("intercept", "level", "center")


def to_schema(model: Model) -> SavedModel:
    fields = msgspec.to_builtins(model, enc_hook=lambda numbers: numbers.tolist())
    line = fields.pop("line")
    fields |= {name: line[name] for name in _BESIDE_THE_SLOPES}
    fields["coefficients"] = dict(zip(model.plan.names, line["slopes"], strict=True))
    return msgspec.convert(fields | {"format": FORMAT, "version": VERSION}, SavedModel)


def from_schema(saved: SavedModel) -> Model:
    fields = msgspec.to_builtins(saved)
    fields["line"] = {name: fields[name] for name in _BESIDE_THE_SLOPES} | {"slopes": [*saved.coefficients.values()]}
    return msgspec.convert(fields, Model, dec_hook=_array)


def _array(kind: Any, numbers: Any) -> Any:
    return np.array(numbers, dtype=float)
