"""What a lesson starts from: the data, the starting parameters, the rate and the batches."""

from collections.abc import Iterator

from gradfit.messages import option
from gradfit.teaching.lessons import Working
from gradfit.teaching.worksheet.figures import figure, tables
from gradfit.teaching.worksheet.notation import Notation
from gradfit.terms.expressions import name_of
from gradfit.views.layout.document import (
    Equations,
    Heading,
    Part,
    Prose,
    Table,
    symbol,
)
from gradfit.views.numbers import number


def data(working: Working, notation: Notation) -> Iterator[Part]:
    plan = working.model.plan
    rows = working.rows
    symbols = [notation.term(j + 1) for j in range(plan.width)]
    legend = [[name, symbol(letter)] for name, letter in zip(plan.names, symbols, strict=True)]
    legend.append([name_of(plan.target), symbol("y")])
    columns = {name: list(map(notation.x, x)) for name, x in zip(symbols, rows.x.T, strict=True)}
    columns["y"] = list(map(figure, rows.y))
    size = f"There are $m = {rows.count}$ rows"
    if rows.weights is not None:
        legend.append([plan.weights or "weights", symbol(notation.weight)])
        columns[notation.weight] = list(map(figure, rows.weights))
        size += f", whose weights add up to ${notation.total_weight} = {figure(rows.weight)}$"
    yield Heading("The data")
    if working.run.standardized:
        how = f"subtract its mean, and divide by its {working.spread} standard deviation"
        yield Prose(f"Each term is standardized: {how if not working.first else 'divide it by its root mean square'}.")
        scales = [list(map(notation.figure, pair)) for pair in zip(working.origin, working.units, strict=True)]
        lines = [line + (scales[j] if j < plan.width else ["", ""]) for j, line in enumerate(legend)]
        yield Table(["Column", "Symbol", "Subtract", "Divide by"], lines)
    else:
        yield Table(["Column", "Symbol"], legend)
    sums = ", and every sum is over them all" * (working.batches is None)
    yield Prose(f"{size}." + f" The first {len(rows.y)} are shown{sums}." * rows.abridged)
    yield from tables("Row", list(map(str, rows.numbers)), columns)


def start(working: Working, notation: Notation) -> Iterator[Part]:
    first = notation.parameter(1)
    second = notation.parameter(2)
    intercept = "The model has no intercept" if working.first else f"${notation.parameter(0)}$ is the intercept"
    slopes = ["", f", and ${first}$ is the slope", f", and ${first}$, ${second}$ and so on are the slopes"]
    yield Heading("The starting parameters")
    yield Prose(f"{intercept}{slopes[min(len(working.units), 2)]}.")
    yield Equations([[notation.parameter(j), notation.figure(working.start[j])] for j in working.parameters])
    if working.run.standardized and working.start.any() and working.start_as_given is not None:
        given, meant = (
            ",".join(f"{value:.12g}" for value in start[working.first :]) for start in working.start_as_given
        )
        yield (
            f"The start {given} is in the table's own units, and this is the same line on the standardized columns. "
            f"To start at {given} on those, give {option('start', meant)}."
        )
    if working.momentum:
        vector = notation.vector
        velocity = notation.velocity
        beta = notation.momentum
        yield Prose(
            f"The steps have momentum ${beta} = {figure(working.momentum)}$. The velocity ${velocity}$ starts at 0."
        )
        yield Equations([[velocity, f"{beta}{velocity} + ∇J"], [vector, f"{vector} - α{velocity}"]], "←")
    yield Prose(f"The learning rate is $α = {figure(working.rate)}$. {_about_the_rate(working)}".strip())


def _about_the_rate(working: Working) -> str:
    limit = working.run.stable_limit
    if working.batches is not None:
        return (
            ""
            if working.rate_given
            else "None was given, so this is a round number that is safe for batches of this size."
        )
    if not working.loss.quadratic:
        return "" if working.rate_given else "None was given, so this is a round number that suits this table."
    if limit is None:
        return "The cost is flat, so any rate will do."
    bound = figure(2 * (1 + working.momentum))
    stable = f"this table's stable limit, ${number(limit, 7)}$ ({bound} divided by the cost's largest curvature)"
    if not working.rate_given and working.momentum:
        return f"None was given, so this is a round number well within {stable}."
    if not working.rate_given:
        return (
            f"None was given, so this is the largest round number within half of {stable}. "
            "At such a rate, every step lowers the cost."
        )
    return (
        f"That is above {stable}, so the steps will overshoot." if working.rate > limit else f"That is within {stable}."
    )


def batches(working: Working, notation: Notation) -> Iterator[Part]:
    if (plan := working.batches) is None:
        return
    yield Heading("The batches")
    each = "one row: this is stochastic descent" if plan.size == 1 else f"a batch of {plan.size:,} rows"
    order = "in a new random order each time" if plan.shuffled else "in the table's order"
    left = working.rows.count % plan.size
    size = "$m$ is the number of its rows"
    if notation.weighted:
        size = f"${notation.total_weight}$ is the number of its rows times the table's mean weight"
    yield Prose(
        f"Each step takes {each}. Its sums run over that batch alone, and {size}. An epoch takes every row once, "
        f"{order}." + f" Its last batch has only {left:,}." * bool(left)
    )
