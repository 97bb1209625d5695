"""The model file: versioned JSON, with no code and no training rows in it."""

from dataclasses import replace
from pathlib import Path

import msgspec

from gradfit import limits
from gradfit.errors import InputError
from gradfit.files import PathLike, replacing
from gradfit.messages import plain, quoted
from gradfit.model.file.checks import check_model
from gradfit.model.file.conversion import from_schema, to_schema
from gradfit.model.file.migrations import migrate
from gradfit.model.file.schema import FORMAT, VERSION, SavedHeading, SavedModel
from gradfit.model.model import Model


def save(model: Model, path: PathLike, keep_summary: bool) -> None:
    saved = to_schema(model if keep_summary else replace(model, kept=None))
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(saved)) + b"\n")


def load(path: PathLike) -> Model:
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
        saved = msgspec.convert(document, SavedModel)
        model = from_schema(saved)
        check_model(model, list(saved.coefficients))
        return model
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {name}: {error.strerror or error}.") from None
    except (msgspec.MsgspecError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(
            f"The model file {name} is damaged: {plain(str(error))[:200]}. Save the model again."
        ) from None
