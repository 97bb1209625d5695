"""Arrays, tables and Dask collections → one stream of blocks, with its folds."""
