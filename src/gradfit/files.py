"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gradfit.errors import InputError
from gradfit.messages import quoted

PathLike = str | os.PathLike[str]


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input or another output."""
    sources = [Path(path) for path in inputs if Path(path).is_file()]
    taken = set()
    for output in outputs:
        path = Path(output).expanduser()
        if path.is_dir():
            raise InputError(f"Cannot write {quoted(output)}: it is a folder.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {quoted(output)}: the folder {quoted(path.parent)} does not exist.")
        if path.exists() and any(path.samefile(source) for source in sources):
            raise InputError(f"{quoted(output)} is an input, and writing there would destroy it. Choose another path.")
        if path.resolve() in taken:
            raise InputError(f"Two outputs are both named {quoted(output)}. Give each its own path.")
        taken.add(path.resolve())


@contextmanager
def replacing(output: PathLike) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `output` only if the block succeeds."""
    check_outputs([output])
    path = Path(output).expanduser()
    try:
        if path.exists() and not path.is_file():
            yield path  # a device or a pipe can be written to, but must not be replaced
            return
        path = path.resolve()
        draft = path.with_name(f".gradfit-{secrets.token_hex(6)}{path.suffix}")
        try:
            draft.touch(exist_ok=False)
            if path.exists():
                shutil.copymode(path, draft)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {quoted(output)}: {error.strerror or error}.") from error
