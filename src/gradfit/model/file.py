"""The model file: versioned JSON, with no code and no training rows in it.

Its keys are the fields of `Model` or `Groups`, and of the records inside them. A new field needs only a default, which
older files get. To rename, move or change a released one, raise `VERSION` and add a step to `_migrate`.
"""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gradfit import limits
from gradfit.errors import InputError
from gradfit.files import PathLike, replacing
from gradfit.messages import plain, quoted
from gradfit.model.checks import check_groups, check_model, require
from gradfit.model.groups import Groups
from gradfit.model.model import Model
from gradfit.records import replace

FORMAT = "gradfit-model"
VERSION = 3
_HEADING = {"format": FORMAT, "version": VERSION}

# Every file has these, although their records have defaults.
_PARTS = {"inference", "holdout", "folds", "cross_validation", "diagnostics", "kept"}
_PLAN = {"missing", "label_case", "weights", "na", "not_na", "unlabelled_width"}
_COLUMN_TYPE = {"style", "date_format"}


def save(fitted: Model | Groups, path: PathLike, keep_summary: bool) -> None:
    """JSON has no NaN, so that is written as null."""
    if isinstance(fitted, Groups):
        document = _HEADING | msgspec.structs.asdict(fitted)
        document["shared"] = _written(fitted.shared, keep_summary)
        document["apart"] = {group: _written(model, keep_summary) for group, model in fitted.apart.items()}
    else:
        document = _written(fitted, keep_summary)
    try:
        text = msgspec.json.encode(document, enc_hook=lambda numbers: numbers.tolist())
    except UnicodeEncodeError as error:
        raise InputError(f"Cannot save the model: {quoted(error.object)} is not valid Unicode. Rename it.") from None
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(text) + b"\n")


def _written(model: Model, keep_summary: bool) -> dict[str, Any]:
    """The line comes first, with each coefficient under its term's name."""
    fields = msgspec.structs.asdict(model if keep_summary else replace(model, kept=None))
    line = fields.pop("line")
    coefficients = dict(zip(model.plan.names, line.slopes.tolist(), strict=True))
    first = {"intercept": line.intercept, "coefficients": coefficients, "level": line.level, "center": line.center}
    return _HEADING | first | fields


def load(path: PathLike) -> Model | Groups:
    name, file = quoted(path), Path(path).expanduser()
    try:
        with file.open("rb") as opened:
            start = opened.read(256).removeprefix(b"\xef\xbb\xbf")
            plausible = start.lstrip().startswith(b"{") and file.stat().st_size <= limits.MODEL_FILE_BYTES
            document = msgspec.json.decode(start + opened.read(limits.MODEL_FILE_BYTES)) if plausible else {}
        if document.get("format") != FORMAT:
            raise InputError(f"{name} is not a gradfit model. Models are written by `gradfit fit --save`.")
        if (version := msgspec.convert(document["version"], int)) > VERSION:
            raise InputError(
                f"{name} was saved by a newer gradfit, in format version {version}; this one reads version {VERSION}. "
                "Upgrade gradfit."
            )
        _migrate(document, version)
        return _groups(document) if "stack" in document else _model(document)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {name}: {error.strerror or error}.") from None
    except (LookupError, TypeError, AttributeError):
        fault = "a part of it is missing, or of the wrong kind"
    except (msgspec.MsgspecError, ValueError, OverflowError, RecursionError) as error:
        fault = plain(str(error))[:200]
    raise InputError(f"The model file {name} is damaged: {fault}. Save the model again.")


def _migrate(document: dict[str, Any], version: int) -> None:
    require(version >= 1, "its version is unknown")
    if version < 2:
        document["descent"]["newton_steps"] = None
        document["plan"]["not_na"] = []
        summary = document["kept"] or {}
        document["quality"]["weighted"] = document["plan"]["weights"] is not None or summary.get("weighted", False)
    if version < 3 and (stack := document.get("stack")):
        stack["penalty"] = stack["wald"] = [0.0] * len(stack["groups"])
        document["stack_notes"] = [note for note in document["shared"]["notes"] if note["code"] == "baselines"]
        document |= {"std_errors": "classical", "reach": None, "level_counts": {}}


def _array(kind: Any, numbers: Any) -> Any:
    if np.asarray(numbers).dtype.kind in "bU":
        raise TypeError("Expected numbers")
    return np.array(numbers, float)


def _model(document: dict[str, Any]) -> Model:
    plan, coefficients = document["plan"], document["coefficients"]
    whole = document.keys() >= _PARTS and plan.keys() >= _PLAN
    require(whole and all(own.keys() >= _COLUMN_TYPE for own in plan["types"].values()), "a part of it is missing")
    line = document | {"slopes": list(coefficients.values())}
    model = msgspec.convert(document | {"line": line}, Model, dec_hook=_array)
    check_model(model, list(coefficients))
    return model


def _groups(document: dict[str, Any]) -> Groups:
    shared = _model(document["shared"])
    apart = {group: _model(model) for group, model in document["apart"].items()}
    groups = msgspec.convert(document | {"shared": shared, "apart": apart}, Groups, dec_hook=_array, str_keys=True)
    if not len(groups.stack.groups):  # an empty list has no shape
        groups = replace(groups, stack=groups.stack.joined([], shared.plan.width))
    check_groups(groups)
    return groups
