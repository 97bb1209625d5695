"""Most of gradfit's records are msgspec's structs, which are defined and made several times faster than dataclasses."""

import dataclasses
from typing import Any, TypeVar, cast

from msgspec import Struct, structs

Record = TypeVar("Record")


def replace(record: Record, /, **changes: Any) -> Record:
    """A copy of either kind, with these fields changed. From Python 3.13, this is `copy.replace`."""
    copy: Any = structs.replace if isinstance(record, Struct) else dataclasses.replace
    return cast(Record, copy(record, **changes))
