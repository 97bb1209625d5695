"""Columns → model terms: roles, categories, powers and formulas. Fitting and predicting share it."""
