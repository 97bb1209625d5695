"""One layout for all that gradfit says: a document, and a renderer for each medium."""
