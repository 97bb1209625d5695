"""When two cells are the same label."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from gradfit.errors import InputError
from gradfit.messages import Note, listed, option, quoted
from gradfit.tables.cells import numbers
from gradfit.tables.cells.missing import evaluate, present


def parse(cells: pl.Series, na: Sequence[str]) -> pl.Series:
    """Each cell's label, spelled the same whichever format it came from. Null where it is missing."""
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
    distinct = cells.drop_nulls().unique()
    if distinct.is_empty():
        return cells.cast(pl.String)
    # 20.0 is the code 20, but 1.000 may be a thousand, and 020 or 1.10 may be codes of their own.
    label = pl.first().str.normalize("NFKC").str.replace(r"^(-?[0-9]+)[.,](?:00?|0{4,})$", "${1}")
    label = pl.when(label.str.contains("^(?i:true|false)$")).then(label.str.to_lowercase()).otherwise(label)
    if codes := numbers.missing_codes(na):
        label = pl.when(~label.cast(pl.Float64, strict=False).is_in(codes).fill_null(False)).then(label)
    labels = evaluate(present(distinct, na), label)
    if cells.dtype == pl.String and labels.equals(distinct):
        return cells
    return cells.replace_strict(distinct, labels, default=None, return_dtype=pl.String)


def ignores_case(label: str, label_case: str | None) -> bool:
    """A word means the same in any letter case. A code of one or two letters may not."""
    return label_case == "merge" or (label_case is None and sum(map(str.isalpha, label)) > 2)


def merge_spellings(
    column: str, counts: Mapping[str, int], label_case: str | None, declared: Sequence[str] = ()
) -> tuple[dict[str, str], list[Note]]:
    """The level of each spelling. Those that differ only in letter case become the commonest of them."""
    levels = {spelling: spelling for spelling in counts}
    if label_case == "keep" or (declared and label_case is None):
        return levels, _lookalikes(column, levels.values())
    words = defaultdict(list)
    for spelling in counts:
        words[spelling.casefold()].append(spelling)
    merged = []
    for spellings in sorted(sorted(group) for group in words.values() if len(group) > 1):
        if not ignores_case(spellings[0], label_case):
            raise InputError(
                f"Column {quoted(column)} has the codes {listed(map(quoted, spellings))}, which differ only in letter "
                f"case. Use {option('label_case', 'keep')} if they mean different things, "
                f"or {option('label_case', 'merge')} if they mean the same."
            )
        level = max(spellings, key=counts.__getitem__)
        levels.update(dict.fromkeys(spellings, level))
        merged += [f"{quoted(spelling)} as {quoted(level)}" for spelling in spellings if spelling != level]
    notes = _lookalikes(column, levels.values())
    if not merged:
        return levels, notes
    message = f"In column {quoted(column)}, read {listed(merged, 5)}. {option('label_case', 'keep')} keeps them apart."
    return levels, [Note("label-case", message), *notes]


def _lookalikes(column: str, levels: Iterable[str]) -> list[Note]:
    """A closing mark may be a slip, or part of a code such as 'A.', so such levels stay apart."""
    stems = defaultdict(set)
    for level in levels:
        stems[level.rstrip(".,;:") or level].add(level)
    groups = sorted(" and ".join(map(quoted, sorted(group))) for group in stems.values() if len(group) > 1)
    if not groups:
        return []
    message = (
        f"Column {quoted(column)} has levels that differ only in a closing mark: {listed(groups, 5)}. "
        "They were kept apart. If they mean the same, correct the cells."
    )
    return [Note("similar-levels", message, warn=True)]
