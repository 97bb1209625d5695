"""When two cells are the same label."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from gradfit.arrays import Mask
from gradfit.errors import InputError
from gradfit.messages import Note, listed, option, quoted
from gradfit.tables.cells import numbers
from gradfit.tables.cells.codes import Labels
from gradfit.tables.cells.missing import MISSING, any_contains, as_floats, evaluate, present

# 20.0 is the code 20, but 1.000 may be a thousand, and 020 or 1.10 may be codes of their own.
_NORMAL = pl.first().str.normalize("NFKC").str.replace(r"^(-?[0-9]+)[.,](?:00?|0{4,})$", "${1}")
_SPELLED = pl.when(_NORMAL.str.contains("^(?i:true|false)$")).then(_NORMAL.str.to_lowercase()).otherwise(_NORMAL)
# Most labels have nothing that trimming or those rules could change, and are spared them.
_UNTIDY = r"[^ -~]|^ | $|[.,]0+$|^(?i:true|false)$"


def respelled(labels: Labels, na: Sequence[str], declared: Sequence[str] = ()) -> Labels:
    """Spelled the same whichever format they came from, with gaps where they mean missing.

    A `declared` label stays as it is written, and is missing only if the user says so.
    """
    written = labels.series
    if not na and not any_contains(written, _UNTIDY) and set(MISSING).isdisjoint(labels.texts):
        return labels
    names = _spelled(present(written, na, not_na=set(declared)))
    if declared:
        names = written.zip_with(written.is_in(list(declared)) & names.is_not_null(), names)
    if codes := numbers.missing_codes(na):
        names = names.set(as_floats(names).is_in(codes).fill_null(False), None)
    return labels if names.equals(written) else labels.renamed(names)


def as_label(typed: str, declared: Sequence[str] = ()) -> str:
    """What a cell with this text is read as. Typed in any other way, it would match none of the table's labels."""
    return typed if typed in declared else next(iter(respelled(Labels.of([typed]), ()).texts), typed)


def _spelled(text: pl.Series) -> pl.Series:
    return evaluate(text, _SPELLED)


@lru_cache(maxsize=4)  # every batch of a column asks
def declared_levels(dtype: pl.Enum) -> tuple[str, ...]:
    """Spelled like any other labels, unless that would make two of them one."""
    if not any_contains(dtype.categories, _UNTIDY):
        return tuple(dtype.categories.to_list())
    spelled = _spelled(present(dtype.categories, not_na=MISSING))
    return tuple(spelled if spelled.is_unique().all() else dtype.categories)


def is_na(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars() == "NA"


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


def same_labels(labels: Labels, typed: str) -> Mask:
    """Which of the distinct labels a user means by this one."""
    written = labels.series
    same = np.array(written == as_label(typed, [typed] if typed in written else []))
    if labels.case != "keep":
        for place in (written.str.to_uppercase() == as_label(typed).upper()).arg_true():
            same[place] |= ignores_case(written[place], labels.case)
    return same


def merge_spellings(
    column: str, counts: Mapping[str, int], label_case: str | None
) -> tuple[dict[str, str], list[Note]]:
    """The level of each spelling. Those that differ only in letter case become the commonest of them."""
    levels = {spelling: spelling for spelling in counts}
    if label_case == "keep":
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
