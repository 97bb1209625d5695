"""`explain`, `compare`, `check`, the report and the playground."""
