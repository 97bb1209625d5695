"""Covariances, tests and diagnostics."""
