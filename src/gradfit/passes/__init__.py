"""Numeric work over every row. Each pass is a function of one block and a rule for merging two results."""
