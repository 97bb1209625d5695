"""Which terms a table of models shows, in what order, and under what names."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from gradfit.errors import InputError
from gradfit.messages import option, quoted, suggestion
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import INTERCEPT, Plan, term_name


def columns_by_term(plan: Plan) -> Iterator[tuple[str, list[str]]]:
    """Each term as the formula has it, with the names of its coefficients."""
    for term, start, width in zip(plan.terms, plan.starts, plan.widths, strict=True):
        yield term_name(term), list(plan.names[start : start + width])


class Selection(Struct, frozen=True):
    keep: list[str] | None
    drop: list[str]
    rename: dict[str, str]

    def shown(self, plans: list[Plan]) -> list[str]:
        """The names of the coefficients, with the intercept last unless `keep` says otherwise."""
        names = [name for plan in plans for name in plan.names] + [INTERCEPT] * any(plan.intercept for plan in plans)
        meanings = {name: [name] for name in names}
        for plan in plans:
            for term, columns in columns_by_term(plan):
                meanings[term] = meanings.get(term, []) + columns
        kept = names if self.keep is None else _meant("keep", self.keep, meanings)
        dropped = set(_meant("drop", self.drop, meanings))
        _meant("rename", self.rename, {name: [] for plan in plans for name in _other_names(plan)} | meanings)
        return [name for name in dict.fromkeys(kept) if name not in dropped]

    def label(self, name: str) -> str:
        """A new name also serves in levels and in products: `zone` renames `zone[north]:area` too."""
        if name in self.rename or not self.rename:
            return self.rename.get(name, name)
        factors = "|".join(map(re.escape, self.rename))
        return re.sub(rf"(?<![^:])(?:{factors})(?![^:\[])", lambda match: self.rename[match[0]], name)


def _other_names(plan: Plan) -> list[str]:
    return [name_of(plan.target), *plan.inputs, *(term_name((factor,)) for factor in plan.factors)]


def _meant(name: str, given: Iterable[str], meanings: dict[str, list[str]]) -> list[str]:
    for term in given:
        if term not in meanings:
            raise InputError(f"{option(name)} names {quoted(term)}, which no model has.{suggestion(term, meanings)}")
    return [column for term in given for column in meanings[term]]
