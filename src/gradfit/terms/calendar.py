"""The parts of a date, from its days since 1970-01-01."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

EPOCH = datetime(1970, 1, 1)
HALF_MICROSECOND = 0.5e-6 / 86_400  # in days: more than the rounding of a moment, and less than any two lie apart
# The parts that are categories, with the number and the name of each level.
LEVELS: dict[str, dict[int, str]] = {
    "month": dict(enumerate("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(), 1)),  # noqa: SIM905
    "weekday": dict(enumerate("Mon Tue Wed Thu Fri Sat Sun".split(), 1)),  # noqa: SIM905
    "quarter": {number: f"Q{number}" for number in range(1, 5)},
    "hour": {number: str(number) for number in range(24)},
}


def days_of(text: str | None) -> float | None:
    """If the text is a date with its year first. A time with a zone is taken in UTC."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text or "")
        return ((moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment) - EPOCH) / timedelta(days=1)
    return None


def _by_table(part: Callable[[Any], Any], per_day: int = 1) -> Callable[[Any], Any]:
    """`part` takes whole days, or hours. Many rows share each, so it is worked out once for each in their range."""

    def of(days: Any) -> Any:
        ticks = np.floor((days + HALF_MICROSECOND) * per_day)
        low, high = np.min(ticks, initial=np.inf), np.max(ticks, initial=-np.inf)
        if 0 <= high - low < np.size(ticks):
            return part(np.arange(low, high + 1)).take((ticks - low).astype(np.int64))
        return np.where(np.isfinite(ticks), part(ticks), np.nan)

    return of


def _months(days: Any) -> Any:
    """Since January 1970."""
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(float)


PARTS = {
    "year": _by_table(lambda days: _months(days) // 12 + 1970),
    "quarter": _by_table(lambda days: _months(days) % 12 // 3 + 1),
    "month": _by_table(lambda days: _months(days) % 12 + 1),
    "weekday": _by_table(lambda days: (days + 3) % 7 + 1),  # 1970 began on a Thursday
    "hour": _by_table(lambda hours: hours % 24, per_day=24),
}
