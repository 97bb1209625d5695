"""When two cells are the same label."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from gradfit.errors import InputError
from gradfit.messages import Note, listed, option, quoted
from gradfit.tables.cells import numbers
from gradfit.tables.cells.missing import MISSING, evaluate, present, without_nulls

# 20.0 is the code 20, but 1.000 may be a thousand, and 020 or 1.10 may be codes of their own.
_NORMAL = pl.first().str.normalize("NFKC").str.replace(r"^(-?[0-9]+)[.,](?:00?|0{4,})$", "${1}")
_SPELLED = pl.when(_NORMAL.str.contains("^(?i:true|false)$")).then(_NORMAL.str.to_lowercase()).otherwise(_NORMAL)


def parse(
    cells: pl.Series, na: Sequence[str], declared: Sequence[str] = (), distinct: pl.Series | None = None
) -> pl.Series:
    """Each cell's label, spelled the same whichever format it came from. Null where it is missing.

    A `declared` label stays as it is written, and is missing only if the user says so. The `distinct` cells may
    be known already.
    """
    if isinstance(cells.dtype, pl.Enum):
        declared = (*declared, *declared_levels(cells.dtype))
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells, distinct = cells.cast(pl.String), None if distinct is None else distinct.cast(pl.String)
    distinct = without_nulls(cells.unique() if distinct is None else distinct)
    if distinct.is_empty():
        return cells.cast(pl.String)
    labels = _spelled(present(distinct, na, not_na=set(declared)))
    if declared and cells.dtype == pl.String:
        labels = distinct.zip_with(distinct.is_in(list(declared)) & labels.is_not_null(), labels)
    if codes := numbers.missing_codes(na):
        labels = labels.set(labels.cast(pl.Float64, strict=False).is_in(codes).fill_null(False), None)
    if cells.dtype == pl.String and labels.equals(distinct):
        return cells
    return cells.replace_strict(distinct, labels, default=None, return_dtype=pl.String)


def _spelled(text: pl.Series) -> pl.Series:
    return evaluate(text, _SPELLED)


@lru_cache(maxsize=4)  # every batch of a column asks
def declared_levels(dtype: pl.Enum) -> tuple[str, ...]:
    """Spelled like any other labels, unless that would make two of them one."""
    spelled = _spelled(present(dtype.categories, not_na=MISSING))
    return tuple(spelled if spelled.is_unique().all() else dtype.categories)


def are_codes(labels: pl.Series) -> bool:
    """Whether the labels are all like EU and AS, among which NA may well be North America or Namibia."""
    return labels.null_count() < len(labels) and bool(labels.str.contains("^[A-Z]{2}$").all())


def ignores_case(label: str, label_case: str | None) -> bool:
    """A word means the same in lower case, in UPPER case and Capitalized. AaBb may not, nor a code of two letters."""
    if label_case is not None:
        return label_case == "merge"
    words = re.findall(r"[^\W\d_]+", label)
    usual = all(word in (word.lower(), word.upper(), word.capitalize()) for word in words)
    return usual and sum(map(len, words)) > 2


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
        if not all(ignores_case(spelling, label_case) for spelling in spellings):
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
