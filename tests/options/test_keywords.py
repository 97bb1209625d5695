"""Editors and type checkers see each option. Run this file as a script to write options/keywords.py again."""

import ast
import inspect
import subprocess
import sys
import typing
from dataclasses import fields
from pathlib import Path

import pytest

import gradfit
from gradfit.api.result import RESIDUAL_OPTIONS, SCORE_OPTIONS
from gradfit.fitting.updating import UPDATE_OPTIONS
from gradfit.model.predictor import PREDICT_OPTIONS
from gradfit.options import FIELDS, FIT_OPTIONS, GROUPS, REREADING, keywords, values
from gradfit.teaching.check.checking import CHECK_OPTIONS
from gradfit.teaching.compare import COMPARE_OPTIONS
from gradfit.teaching.explain import EXPLAIN_OPTIONS

TAKEN = {
    gradfit.fit: FIT_OPTIONS,
    gradfit.explain: EXPLAIN_OPTIONS,
    gradfit.check: CHECK_OPTIONS,
    gradfit.compare: COMPARE_OPTIONS,
    gradfit.Result.predict: PREDICT_OPTIONS,
    gradfit.Result.residuals: RESIDUAL_OPTIONS,
    gradfit.Result.score: SCORE_OPTIONS,
    gradfit.Result.update: UPDATE_OPTIONS,
}
# What a reader accepts, where that is more than the type that it returns.
ACCEPTED = {
    values.texts: "str | float | Iterable[str | float]",
    values.names: "str | int | Iterable[str | int]",
    values.text: "str | int",
    values.finite_numbers: "ArrayLike",
    values.strength: 'float | Literal["cv"]',
    values.holdout: "float | str",
    values.column: "str | ArrayLike",
    values.levels: "str | Mapping[str, Any]",
    values.bounds: "str | Iterable[Any]",
}
OPENING = '''"""The options as typed keywords, written from `groups.py` by tests/options/test_keywords.py."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike
'''


def annotation(field):
    read = field.metadata["read"]
    if choices := inspect.getclosurevars(read).nonlocals.get("choices"):
        return f"Literal{list(choices)} | None".replace("'", '"')
    written = ACCEPTED.get(read) or inspect.formatannotation(field.type)
    return written if written == "Any" else written.removesuffix(" | None") + " | None"


def typed_dict(name, bases, names):
    heading = f"class {name}Keywords({', '.join(bases or ['TypedDict'])}, total=False):"
    lines = [f"{name}: {annotation(FIELDS[name])}" for name in names] or ["pass"]
    return "\n\n" + "\n    ".join([heading, *lines]) + "\n"


def keyword_names(function):
    return [name for name in TAKEN[function] if name not in inspect.signature(function).parameters]


def module():
    sets = {"Rereading": REREADING}
    sets |= {key.title(): [field.name for field in fields(group)] for key, group in GROUPS.items()}
    sets |= {function.__name__.title(): keyword_names(function) for function in TAKEN}
    text, shared = OPENING, []
    for name, members in sets.items():
        bases, rest = [], members
        for base in reversed(shared):
            if set(sets[base]) <= set(rest):
                bases, rest = [f"{base}Keywords", *bases], [member for member in rest if member not in sets[base]]
        text += typed_dict(name, bases, rest)
        shared += [name] * (name.lower() in ("rereading", *GROUPS))
    return text


def test_the_keywords_are_those_of_the_declarations():
    written, due = (ast.dump(ast.parse(text)) for text in (Path(keywords.__file__).read_text(), module()))
    assert written == due, "Run: python tests/options/test_keywords.py"


@pytest.mark.parametrize("function", TAKEN, ids=lambda function: function.__name__)
def test_a_function_s_signature_shows_every_option_that_it_takes(function):
    unpacked = function.__annotations__["options"]
    assert typing.get_origin(unpacked) is typing.Unpack
    assert set(typing.get_type_hints(*typing.get_args(unpacked))) == set(keyword_names(function))


def test_the_types_are_those_that_a_caller_writes():
    hints = typing.get_type_hints(keywords.FitKeywords)
    assert hints["learning_rate"] == float | None and hints["intercept"] == bool | None
    assert hints["missing"] == typing.Literal["auto", "drop", "fill", "error"] | None


if __name__ == "__main__":
    Path(keywords.__file__).write_text(module())
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", keywords.__file__], check=True)
