"""What is said about a model's fixed effects."""

from gradfit.messages import counted, listed, plain
from gradfit.model.absorbed import Absorbed


def effects_lines(absorbed: Absorbed) -> list[str]:
    names = [plain(effects.levels.name) for effects in absorbed.effects]
    sizes = (f"{name} ({counted(len(own.levels), 'level')})" for name, own in zip(names, absorbed.effects, strict=True))
    line = f"Fixed effects: {listed(sizes)}, worth {counted(absorbed.parameters, 'parameter')}"
    if absorbed.preconditioner is not None:
        line += (
            f"; found in {counted(absorbed.steps, 'step')}, with the {plain(absorbed.preconditioner)} preconditioner"
        )
    apart = (
        f"{names[parts.pair[0]]} and {names[parts.pair[1]]} form {parts.count:,} connected components; their effects "
        "can be compared only within one"
        for parts in absorbed.components
    )
    return [line, *apart]
