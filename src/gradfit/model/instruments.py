"""What a two-stage fit shows of its instruments, as plain data."""

from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.inference.tails import f_tail
from gradfit.records import PositiveCount, Size


class Instruments(Struct, frozen=True):
    """A statistic is None where its covariance is singular, as it is for an exact fit or with too few clusters."""

    names: tuple[str, ...]
    first_stage: dict[str, Size | None]  # for each endogenous term, the F of the instruments
    test_df: PositiveCount | None
    overidentification: Size | None  # Sargan's statistic with classical errors, and Hansen's J with any others

    @property
    def surplus(self) -> int:
        """The instruments beyond those that are needed, and so the degrees of freedom of the test."""
        return len(self.names) - len(self.first_stage)

    @property
    def overidentification_p(self) -> float | None:
        return (
            None
            if self.overidentification is None
            else f_tail(self.overidentification / self.surplus, self.surplus, None)
        )

    def p_of(self, f: float | None) -> float | None:
        return None if f is None else f_tail(f, len(self.names), self.test_df)

    def first_stage_columns(self) -> dict[str, Any]:
        f = list(self.first_stage.values())
        return {
            "term": list(self.first_stage),
            "f": np.array(f, dtype=float),
            "df": [len(self.names)] * len(f),
            "p": np.array(list(map(self.p_of, f)), dtype=float),
        }
