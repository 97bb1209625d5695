"""Editors and type checkers see each option. Run this file as a script to write options/keywords.py again."""

import ast
import inspect
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import gradfit
from gradfit.api.result import RESIDUAL_OPTIONS, SCORE_OPTIONS
from gradfit.fitting.updating import UPDATE_OPTIONS
from gradfit.model.predictor import PREDICT_OPTIONS
from gradfit.options import FIELDS, FIT_OPTIONS, REREADING, keywords, values
from gradfit.teaching.check.checking import CHECK_OPTIONS
from gradfit.teaching.compare import COMPARE_OPTIONS
from gradfit.teaching.explain import EXPLAIN_OPTIONS

TAKEN = {
    gradfit.Result.residuals: RESIDUAL_OPTIONS,
    gradfit.Result.predict: PREDICT_OPTIONS,
    gradfit.Result.score: SCORE_OPTIONS,
    gradfit.Result.update: UPDATE_OPTIONS,
    gradfit.explain: EXPLAIN_OPTIONS,
    gradfit.check: CHECK_OPTIONS,
    gradfit.compare: COMPARE_OPTIONS,
    gradfit.fit: FIT_OPTIONS,
}
# What a reader accepts, where that is more than the type that it returns.
ACCEPTED = {
    values.texts: "Texts",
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

Texts = str | float | Iterable[str | float]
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


def shared_by(*functions):
    return [name for name in FIELDS if all(name in keyword_names(function) for function in functions)]


def module():
    """Each class inherits from the largest earlier ones that it includes, so that few options are written twice."""
    lessons = gradfit.explain, gradfit.check
    sets = {"Rereading": REREADING, "Run": shared_by(*lessons, gradfit.compare), "Lesson": shared_by(*lessons)}
    sets |= {function.__name__.title(): keyword_names(function) for function in TAKEN}
    text, earlier = OPENING, {}
    for name, members in sets.items():
        bases, rest = [], set(members)
        for base in sorted(earlier, key=lambda base: -len(earlier[base])):
            if earlier[base] <= set(members) and earlier[base] & rest:
                bases.append(f"{base}Keywords")
                rest -= earlier[base]
        text += typed_dict(name, bases, [member for member in FIELDS if member in rest])
        earlier[name] = set(members)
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
