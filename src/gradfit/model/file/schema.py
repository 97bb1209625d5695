"""The model file's layout, in the current format version.

These names are the file's keys. They import nothing of gradfit's, so no rename elsewhere can change a file. A new field
needs only a line here, with the default that older files get. To change the meaning or the place of a released field,
raise `VERSION` and add a step to `migrations.py`.
"""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

FORMAT = "gradfit-model"
VERSION = 3

# No fit gives a number outside these ranges, and what is worked out from one might overflow.
Value: TypeAlias = Annotated[float, Meta(ge=-1e300, le=1e300)]
Size: TypeAlias = Annotated[float, Meta(ge=0)]
Spread: TypeAlias = Annotated[float, Meta(ge=0, le=1e153)]  # it will be squared
Rounding: TypeAlias = Annotated[float, Meta(ge=0, lt=1e-6)]
Share: TypeAlias = Annotated[float, Meta(gt=0, lt=1)]
Count: TypeAlias = Annotated[int, Meta(ge=0, lt=2**62)]
PositiveCount: TypeAlias = Annotated[int, Meta(gt=0, lt=2**62)]
Vector: TypeAlias = list[Value]
Rows: TypeAlias = list[list[Value]]
GappedVector: TypeAlias = list[Value | None]  # JSON has no NaN


class SavedHeading(Struct):
    format: str
    version: int


class SavedCall(Struct, forbid_unknown_fields=True):
    function: str
    arguments: "list[str | float | SavedCall]"


SavedExpression: TypeAlias = str | float | SavedCall


class SavedFactor(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    of: SavedExpression
    kind: Literal["number", "category", "all-levels", "missing"] = "number"


class SavedColumnType(Struct):
    kind: Literal["number", "date", "label", "empty"]
    style: str | None
    date_format: str | None
    levels: tuple[str, ...] = ()
    boolean: bool = False
    unit: str | None = None
    first_year: int | None = None
    labelled: bool = False
    plain: bool = True


class SavedPlan(Struct):
    target: SavedExpression
    terms: list[list[SavedFactor]]
    intercept: bool
    types: dict[str, SavedColumnType]
    levels: dict[str, tuple[str, ...]]
    fills: dict[str, float]
    missing: Literal["drop", "fill", "error"]
    label_case: Literal["keep", "merge"] | None
    weights: str | None
    na: tuple[str, ...]
    not_na: tuple[str, ...]
    unlabelled_width: int | None
    totals: Literal["keep"] | None = None
    needs_a_feature: bool = False
    absorbed: tuple[tuple[str, ...], ...] = ()
    by: tuple[str, ...] = ()
    baselines: dict[str, str] = {}
    offset: SavedExpression | None = None
    classes: tuple[str, ...] = ()


class SavedQuality(Struct):
    rows_read: Count
    rows_used: Count
    r_squared: float | None
    centered: bool
    rmse: float | None
    exact: bool
    weighted: bool
    deviance: Size | None = None
    null_deviance: Size | None = None
    log_likelihood: float | None = None


class SavedDescent(Struct):
    status: str
    optimizer: str
    route: Literal["summary", "rows", "matrix-free"]
    steps: Count
    newton_steps: int | None
    cost: float | None
    cost_name: Literal["half-mse", "mse", "ssr", "half-ssr"]
    error_bound: Size | None
    error_kind: str
    tolerance: Size
    learning_rate: float | None
    stable_limit: float | None
    standardized: bool
    batch_size: int | None
    spread: Literal["population", "sample"] = "population"
    standardized_parameters: GappedVector | None = None


class SavedObjective(Struct):
    loss: str
    huber_delta: Size | None
    quantile: Share | None
    l1: Size
    l2: Size
    penalty_scale: Literal["standard", "raw"]
    nonnegative: bool
    bounds: tuple[tuple[str | int | None, float | None, float | None], ...]
    cross_validated: str | None


class SavedNote(Struct):
    code: str
    message: str
    warn: bool


class SavedInference(Struct):
    kind: str
    confidence: Share
    std_errors: GappedVector
    residual_df: Count
    test_df: PositiveCount | None
    model_df: Count
    residual_sd: Spread | None
    adjusted_r_squared: float | None
    f_statistic: Size | None
    aic: float | None
    bic: float | None
    clusters: tuple[PositiveCount, ...] = ()
    lags: int | None = None


class SavedScore(Struct):
    r_squared: float | None
    rmse: float
    mae: float | None
    rows_used: Count
    rows_unscored: Count
    scale: str
    centered: bool
    transformed_scale: str | None
    transformed_r_squared: float | None
    transformed_rmse: float | None = None
    rows_averaged: Count = 0
    mean_deviance: float | None = None
    log_loss: float | None = None
    accuracy: float | None = None
    auc: float | None = None


class SavedInfluentialRow(Struct):
    row: Count
    cooks_distance: float
    leverage: float
    residual: float


class SavedDiagnostics(Struct):
    variance_inflation: GappedVector
    durbin_watson: float | None
    influential: list[SavedInfluentialRow]


class SavedRoot(Struct):
    matrix: Rows
    rounding: Rounding
    blur: Rounding


class SavedSummary(Struct):
    rows: PositiveCount
    center: Vector
    products: list[list[float]]
    sizes: list[float]
    rounding: Rounding
    log_weights: float
    root: SavedRoot | None


class SavedExtent(Struct):
    weight: float
    mean: float
    low: float
    high: float


class SavedKeptSummary(Struct):
    summary: SavedSummary
    scale: list[Spread]
    covariance_root: Rows | None
    observed: dict[str, tuple[PositiveCount, float]]
    weighted: bool
    extents: dict[str, SavedExtent] = {}
    extremes: Rows | None = None


class SavedRelation(Struct):
    terms: tuple[int, ...]
    weights: Vector
    center: Vector
    offset: float
    slack: Size


class SavedLevels(Struct):
    columns: tuple[str, ...]
    labels: tuple[list[int | str], ...]


class SavedFixedEffects(Struct):
    levels: SavedLevels
    values: Vector
    mean: float
    shares: Vector | None
    counts: Vector | None = None


class SavedComponents(Struct):
    pair: tuple[int, int]
    numbers: tuple[Vector, Vector]


class SavedAbsorbed(Struct):
    effects: tuple[SavedFixedEffects, ...]
    components: tuple[SavedComponents, ...]
    parameters: Count
    singletons: Count
    within_r_squared: float | None
    steps: Count
    preconditioner: str | None
    determined: Vector | None


class SavedInstruments(Struct):
    names: tuple[str, ...]
    first_stage: dict[str, Size | None]
    test_df: PositiveCount | None
    overidentification: Size | None


class SavedModel(SavedHeading):
    """A prediction is level + Σ coefficient × (term − center), plus any fixed effects."""

    intercept: float
    coefficients: dict[str, float]
    level: float
    center: Vector
    quality: SavedQuality
    descent: SavedDescent
    objective: SavedObjective
    plan: SavedPlan
    notes: list[SavedNote]
    inference: SavedInference | None
    holdout: SavedScore | None
    folds: int | None
    cross_validation: SavedScore | None
    diagnostics: SavedDiagnostics | None
    kept: SavedKeptSummary | None
    level_counts: dict[str, tuple[Count, ...]] = {}
    reach: Rows | None = None
    relations: tuple[SavedRelation, ...] = ()
    absorbed: SavedAbsorbed | None = None
    instruments: SavedInstruments | None = None


class SavedStackedFits(Struct):
    groups: Vector
    parameters: Rows
    std_errors: Rows
    means: Rows
    weight: Vector
    log_weights: Vector
    squares: list[Size]
    total_squares: list[Size]
    error: Vector
    steps: Vector
    penalty: Vector
    wald: list[Size]


class SavedGroups(SavedHeading):
    """A fit for each group. Groups are numbered by their place among the `levels`."""

    shared: SavedModel
    levels: SavedLevels
    rows: Vector
    confidence: Share
    stack: SavedStackedFits
    apart: dict[str, SavedModel]
    failures: dict[str, str]
    stack_notes: list[SavedNote]
    std_errors: str | None = "classical"
    reach: list[Rows] | None = None
    level_counts: dict[str, Rows] = {}
