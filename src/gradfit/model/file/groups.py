"""Between fits by group and their schema."""

import msgspec
import numpy as np

from gradfit.model.file.checks import check_levels, require
from gradfit.model.file.conversion import checked_model, from_builtins, to_builtins, to_schema
from gradfit.model.file.schema import FORMAT, VERSION, SavedGroups
from gradfit.model.groups import Groups
from gradfit.records import replace
from gradfit.solvers.groups import StackedFits
from gradfit.sources.levels import Levels


def groups_to_schema(groups: Groups, keep_summary: bool) -> SavedGroups:
    apart = {group: model if keep_summary else replace(model, kept=None) for group, model in groups.apart.items()}
    fields = {name: to_builtins(getattr(groups, name)) for name in ("levels", "rows", "confidence", "stack")}
    fields["shared"] = to_schema(groups.shared)
    fields["apart"] = {str(group): to_schema(model) for group, model in apart.items()}
    fields["failures"] = {str(group): why for group, why in groups.failures.items()}
    return msgspec.convert(fields | {"format": FORMAT, "version": VERSION}, SavedGroups)


def checked_groups(saved: SavedGroups) -> Groups:
    """Raises ValueError if its parts do not fit together."""
    shared, levels = checked_model(saved.shared), from_builtins(msgspec.to_builtins(saved.levels), Levels)
    stack = from_builtins(msgspec.to_builtins(saved.stack), StackedFits)
    stack = stack if len(stack.groups) else StackedFits.joined([], shared.plan.width)
    apart = {int(group): checked_model(model) for group, model in saved.apart.items()}
    failures = {int(group): why for group, why in saved.failures.items()}
    groups = Groups(shared, levels, np.array(saved.rows), saved.confidence, stack, apart, failures)

    check_levels(levels)
    numbered = sorted([*stack.groups.tolist(), *apart, *failures]) == list(range(len(levels)))
    require(numbered and levels.columns == shared.plan.by and len(groups.rows) == len(levels), "its groups are amiss")
    require(all(model.plan.names == shared.plan.names for model in apart.values()), "its groups' terms differ")
    count, size, tables = len(stack.groups), shared.plan.width + 1, ("parameters", "std_errors", "means")
    shaped = all(
        part.shape == ((count, size) if name in tables else (count,))
        for name, part in msgspec.structs.asdict(stack).items()
    )
    require(shaped and 0 < groups.confidence < 1, "its groups' figures are malformed")
    sizes = stack.weight, stack.squares, stack.total_squares, groups.rows[groups.stacked] - size, groups.rows
    require(all(((part > 0) & (part < 1e307)).all() for part in sizes), "its groups' figures are out of range")
    return groups
