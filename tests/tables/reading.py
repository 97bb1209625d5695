"""Reading a whole table, as a fit does."""

import datetime
from dataclasses import dataclass

from gradfit.options.groups import ReadingOptions
from gradfit.tables import Reread, open_table


@dataclass
class Read:
    values: dict
    types: dict
    notes: dict
    batches: list


def read(data, names=None, *, trained=None, keep_raw=False, **options):
    with open_table(data, ReadingOptions(**options), list(trained or ())) as table:
        names = {name: table.resolve(name) for name in names or trained or table.columns}
        types = table.types(list(names.values()), trained and {names[name]: trained[name] for name in names})
        while True:
            try:
                batches = list(table.batches(types, keep_raw))
                break
            except Reread as reread:
                types |= reread.types
        notes = table.notes + [note for batch in batches for note in batch.notes]
    values = {name: [value for batch in batches for value in batch.frame[own]] for name, own in names.items()}
    return Read(values, types, {note.code: note.message for note in notes}, batches)


def day(year, month, number):
    return (datetime.date(year, month, number) - datetime.date(1970, 1, 1)).days
