"""What a lesson starts from: the data, the starting parameters, the rate and the batches."""

from collections.abc import Iterator

from gradfit.messages import counted, option
from gradfit.teaching.working import Working
from gradfit.teaching.worksheet.notation import Notation, figure, tables
from gradfit.terms.expressions import name_of
from gradfit.views.layout.document import Equations, Heading, Part, Prose, Table, symbol
from gradfit.views.numbers import number


def data(working: Working, notation: Notation) -> Iterator[Part]:
    plan = working.model.plan
    rows = working.rows
    symbols = notation.terms[1:]
    names = zip([*plan.names, name_of(plan.target)], [*symbols, "y"], strict=True)
    legend = [[name, symbol(letter)] for name, letter in names]
    columns = {name: map(notation.x, x) for name, x in zip(symbols, rows.x.T[1:], strict=True)}
    columns["y"] = map(figure, rows.y)
    size = f"There are $m = {rows.count}$ rows"
    if rows.weights is not None:
        legend.append([plan.weights or "weights", symbol(notation.weight)])
        columns[notation.weight] = map(figure, rows.weights)
        size += f", whose weights add up to ${notation.size} = {figure(rows.weight)}$"
    if notation.decimals is not None:
        yield (
            f"Results are shown to {counted(notation.decimals, 'decimal')}, but worked out from unrounded numbers. "
            "If you round as you go, your last digits may differ."
        )
    yield Heading("The data")
    if working.run.standardized:
        how = f"subtract its mean, and divide by its {working.runner.options.spread} standard deviation"
        yield Prose(f"Each term is standardized: {how if not working.first else 'divide it by its root mean square'}.")
        for line, origin, unit in zip(legend, working.cost.origin, working.cost.units[1:], strict=False):
            line += notation.figures([origin, unit])
        for line in legend[plan.width :]:
            line += ["", ""]
    yield Table(["Column", "Symbol", "Subtract", "Divide by"][: len(legend[0])], legend)
    sums = ", and every sum is over them all" * (not working.batch_size)
    yield Prose(f"{size}." + f" The first {len(rows.y)} are shown{sums}." * rows.abridged)
    yield from tables("Row", list(map(str, rows.numbers)), columns)


def start(working: Working, notation: Notation) -> Iterator[Part]:
    slopes = notation.parameters[1:3]
    intercept = "The model has no intercept" if working.first else f"${notation.parameters[0]}$ is the intercept"
    sentences = ["", ", and ${}$ is the slope", ", and ${}$, ${}$ and so on are the slopes"]
    yield Heading("The starting parameters")
    yield Prose(f"{intercept}{sentences[len(slopes)].format(*slopes)}.")
    yield Equations(notation.each(notation.parameters, working.start))
    start = working.runner.given_start
    if working.run.standardized and start is not None and start.any():
        given, meant = (
            ",".join(f"{value:.12g}" for value in numbers[working.first :])
            for numbers in (start, working.cost.parameters(start))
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
    given = working.given_rate
    if working.batch_size or not working.loss.quadratic:
        suits = "is safe for batches of this size" if working.batch_size else "suits this table"
        return "" if given else f"None was given, so this is a round number that {suits}."
    if limit is None:
        return "The cost is flat, so any rate will do."
    bound = figure(2 * (1 + working.momentum))
    stable = f"this table's stable limit, ${number(limit, 7)}$ ({bound} divided by the cost's largest curvature)"
    if not given and working.momentum:
        return f"None was given, so this is a round number well within {stable}."
    if not given:
        return (
            f"None was given, so this is the largest round number within half of {stable}. "
            "At such a rate, every step lowers the cost."
        )
    return (
        f"That is above {stable}, so the steps will overshoot." if working.rate > limit else f"That is within {stable}."
    )


def batches(working: Working, notation: Notation) -> Iterator[Part]:
    if not (count := working.batch_size):
        return
    yield Heading("The batches")
    each = "one row: this is stochastic descent" if count == 1 else f"a batch of {count:,} rows"
    order = "in a new random order each time" if working.runner.options.shuffle else "in the table's order"
    left = working.rows.count % count
    size = "$m$ is the number of its rows"
    if notation.weighted:
        size = f"${notation.size}$ is the number of its rows times the table's mean weight"
    yield Prose(
        f"Each step takes {each}. Its sums run over that batch alone, and {size}. An epoch takes every row once, "
        f"{order}." + f" Its last batch has only {left:,}." * bool(left)
    )
