"""Steps worked by hand: one document, and a layout of it for each format."""
