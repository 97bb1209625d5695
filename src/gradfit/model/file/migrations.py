"""Bringing a file of an earlier format version up to the current one, a version at a time."""

from collections.abc import Callable
from typing import Any

from gradfit.model.file.schema import VERSION

Document = dict[str, Any]


def _from_version_1(document: Document) -> None:
    document["descent"]["newton_steps"] = None
    document["plan"]["not_na"] = []
    summary = document["kept"] or {}
    document["quality"]["weighted"] = document["plan"]["weights"] is not None or summary.get("weighted", False)


def _from_version_2(document: Document) -> None:
    if stack := document.get("stack"):
        stack["penalty"] = stack["wald"] = [0.0] * len(stack["groups"])
        document["stack_notes"] = [note for note in document["shared"]["notes"] if note["code"] == "baselines"]


_STEPS: dict[int, Callable[[Document], None]] = {1: _from_version_1, 2: _from_version_2}


def migrate(document: Document, version: int) -> None:
    """Change the decoded JSON in place. Raises ValueError if it is no file of that version."""
    if version != VERSION and version not in _STEPS:
        raise ValueError("its version is unknown")
    for older in range(version, VERSION):
        try:
            _STEPS[older](document)
        except (LookupError, TypeError, AttributeError):
            raise ValueError(f"it lacks a part that version {older} has") from None
