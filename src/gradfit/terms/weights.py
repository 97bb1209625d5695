"""Weights that are an expression, such as 1/sd^2. They become one more column, which has that text for its name."""

import re
from typing import Any

from gradfit.errors import InputError
from gradfit.messages import option, quoted
from gradfit.records import replace
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import Expression, columns_in, evaluate
from gradfit.terms.formula import arithmetic
from gradfit.terms.parser import parse_expression


def weights_expression(text: str, table: Any) -> Expression | None:
    """None if the text is a column's name, or looks like nothing else."""
    if table.find(text) is not None or not re.search(r"[/^*+(`<>=]", text):
        return None
    expression = arithmetic(parse_expression(text, table.resolve, option("weights")))
    if not columns_in(expression):
        raise InputError(f"{option('weights')} must name a column, as in 1/sd^2. Got {quoted(text)}.")
    return expression


def with_weights(columns: Columns, name: str, expression: Expression) -> Columns:
    values = evaluate(expression, {part: columns[part] for part in columns_in(expression)})
    return replace(columns, named={**columns.named, name: values})
