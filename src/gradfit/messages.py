"""Notes, and the pieces that every message is written from."""

import difflib
import itertools
import re
import shlex
import warnings
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gradfit.errors import GradfitWarning

# Control characters, line separators, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_as_flags = False


@dataclass(frozen=True)
class Note:
    """Something the user should know about a result. With `warn`, it is also a Python warning."""

    code: str
    message: str
    warn: bool = False


@contextmanager
def command_line(active: bool = True) -> Iterator[None]:
    """Within this block, messages spell options as flags."""
    global _as_flags
    before, _as_flags = _as_flags, active
    try:
        yield
    finally:
        _as_flags = before


def on_command_line() -> bool:
    return _as_flags


def warn(notes: Iterable[Note], stacklevel: int = 3) -> None:
    """To be called from a public function. The command line prints its notes instead."""
    for note in notes:
        if note.warn and not on_command_line():
            warnings.warn(note.message, GradfitWarning, stacklevel=stacklevel)


def option(name: str, value: object = None) -> str:
    """An option as the user would type it: `--na 9999` in a shell, `na='9999'` in Python."""
    if not _as_flags:
        return name if value is None else f"{name}={value!r}"
    flag = name.replace("_", "-")
    if isinstance(value, bool) or value is None:
        return f"--no-{flag}" if value is False else f"--{flag}"
    text = shlex.quote(plain(str(value)))
    # Without quotes, a value that ends in a mark would run into the sentence around it.
    return f"--{flag} '{text}'" if text[-1] in ".,:" else f"--{flag} {text}"


def plain(text: str) -> str:
    """The user's text, with anything that a terminal would act on written as its escape code."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def quoted(text: object) -> str:
    """A name or a cell, safe and short enough to stand in a message."""
    shown = plain(str(text))
    return f"'{shown if len(shown) <= 80 else shown[:77] + '...'}'"


def listed(items: Iterable[str], most: int = 12) -> str:
    """`a, b and c`, or the first few and a count of the rest."""
    words = list(items)
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, or else `name_2`, `name_3`, …"""
    return name if name not in taken else next(free for n in itertools.count(2) if (free := f"{name}_{n}") not in taken)


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or nothing if none is near."""
    by_key = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.casefold()[:200], by_key, n=1)
    return f" Did you mean {quoted(by_key[nearest[0]])}?" if nearest else ""
