"""The cost in standardized units: from the summary, and from the rows."""
