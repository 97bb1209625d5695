"""`explain`, `compare` and the report."""
