"""Steps worked by hand, as a document."""
