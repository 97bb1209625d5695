"""Most of gradfit's records are msgspec's structs, which are defined and made several times faster than dataclasses."""

import dataclasses
import functools
import sys
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast

from msgspec import Meta, Struct, structs

Record = TypeVar("Record")

# These ranges are checked when a record is read from a model file.
Size = Annotated[float, Meta(ge=0)]
Spread = Annotated[float, Meta(ge=0, le=1e153)]  # it will be squared
Share = Annotated[float, Meta(gt=0, lt=1)]
Count = Annotated[int, Meta(ge=0, lt=2**62)]
PositiveCount = Annotated[int, Meta(gt=0, lt=2**62)]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Without Python 3.11's lock, which is slow, and makes threads wait even for one another's records."""

        def __get__(self, record: Any, owner: type | None = None) -> Any:
            return self if record is None else record.__dict__.setdefault(self.attrname, self.func(record))


def replace(record: Record, /, **changes: Any) -> Record:
    """A copy of either kind, with these fields changed. From Python 3.13, this is `copy.replace`."""
    copy: Any = structs.replace if isinstance(record, Struct) else dataclasses.replace
    return cast(Record, copy(record, **changes))
