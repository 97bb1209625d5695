"""The model file: versioned JSON, with no code and no training rows in it."""

from pathlib import Path
from typing import Any

import msgspec

from gradfit import limits
from gradfit.errors import InputError
from gradfit.files import PathLike, replacing
from gradfit.messages import option, plain, quoted
from gradfit.model.file.conversion import from_schema, to_schema
from gradfit.model.file.migrations import migrate
from gradfit.model.file.schema import FORMAT, VERSION, SavedGroups, SavedHeading, SavedModel
from gradfit.model.groups import Groups
from gradfit.model.model import Model


def save(model: Model | Groups, path: PathLike, keep_summary: bool) -> None:
    saved = to_schema(model, keep_summary)
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(saved)) + b"\n")


def load(path: PathLike) -> Model:
    if isinstance(model := load_either(path), Groups):
        raise InputError(
            f"{quoted(path)} holds a fit for each group, and this takes one model. Predict with it, or fit the one "
            f"group with {option('where')}."
        )
    return model


def load_either(path: PathLike) -> Model | Groups:
    name, file = quoted(path), Path(path).expanduser()
    try:
        with file.open("rb") as opened:
            start = opened.read(256).removeprefix(b"\xef\xbb\xbf")
            if not start.lstrip().startswith(b"{") or file.stat().st_size > limits.MODEL_FILE_BYTES:
                raise InputError(f"{name} is not a gradfit model. Models are written by `gradfit fit --save`.")
            document = msgspec.json.decode(start + opened.read(limits.MODEL_FILE_BYTES))
        if document.get("format") != FORMAT:
            raise InputError(f"{name} is not a gradfit model. Models are written by `gradfit fit --save`.")
        if (version := msgspec.convert(document, SavedHeading).version) > VERSION:
            raise InputError(
                f"{name} was saved by a newer gradfit, in format version {version}; this one reads version {VERSION}. "
                "Upgrade gradfit."
            )
        migrate(document, version)
        kind: Any = SavedGroups if "stack" in document else SavedModel
        return from_schema(msgspec.convert(document, kind))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {name}: {error.strerror or error}.") from None
    except (msgspec.MsgspecError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(
            f"The model file {name} is damaged: {plain(str(error))[:200]}. Save the model again."
        ) from None
