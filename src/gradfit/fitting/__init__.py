"""The steps of a fit: from rows and options to a model."""
