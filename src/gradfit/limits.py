"""The stated limits. Input past one is refused before anything large is allocated. See docs/limits.md."""

COLUMNS = 20_000
LINE_BYTES = 4 * 2**20
WORKBOOK_BYTES = 2**30  # and any other file that is held in memory
# An archive is refused if it is past both.
UNPACKED_BYTES = 2**28
UNPACKED_RATIO = 100
LEVELS = 1_000_000
TERMS = 2_000_000
FORMULA_CHARACTERS = 20_000
FORMULA_DEPTH = 40
FORMULA_TERMS = 20_000
DEGREE = 30
CURVES = 200  # in a spline, or among Fourier terms
FOLDS = 100
STEPS = 100_000_000
THREADS = 1024
MODEL_FILE_BYTES = 2**30

# Squares of numbers outside this range, and their rounding errors, do not fit in a float64.
LARGEST_VALUE = 1e135
SMALLEST_SPREAD = 1e-135
