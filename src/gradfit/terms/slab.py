"""The former name of `Columns`."""

from gradfit.terms.columns import Columns

Slab = Columns
