"""`check`: find the mistake in a student's loop, by running loops that have each known mistake."""
