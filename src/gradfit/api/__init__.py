"""The public functions and the result object: the wiring of everything else."""
