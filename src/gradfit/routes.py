"""Which way a fit goes. Every threshold on the table's shape is here, with its reason.

A route changes the speed, and never the answer: tests/solvers/test_routes.py sends one table down each of them.
"""

from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct

from gradfit.descent.penalty import Penalty
from gradfit.options import ObjectiveOptions, Options

Route: TypeAlias = Literal["summary", "rows", "matrix-free"]

SUMMARY_WIDTH = 4096  # such a summary takes 134 MB, and its factorization a second or two
SPARSE_SUMMARY_WIDTH = 2000  # steps on sparse rows are so cheap that they win sooner
WIDE = 1000  # with more terms than this and than rows, the summary is larger than the table, and slower
MANY_TERMS = 500  # from here, forming all the products takes longer than the passes of a penalized fit
MANY_TERMS_IN_A_RIDGE_SEARCH = 100  # where each fold's summary would need its eigenvectors too

SMALL_CELLS = 200_000  # a copy of these rows takes 1.6 MB, and a pass over them less than a millisecond
TINY_CELLS = 2000  # even a pass in double-double arithmetic takes no longer than the rest of the fit
LITERAL_CELLS = 5000  # a textbook step on the rows is as quick as on the summary, and its last digits are a student's
LARGE_CELLS = 2_000_000  # a smaller table is cheap to copy, and not worth a second thread
HELD_CELLS = 30_000_000  # up to here, a design matrix that many passes will need is kept in memory: 240 MB
REFINED_WIDTH = 300  # with more columns, the summary alone seldom proves the bound, and a second pass follows
THREADED_BLAS_WIDTH = 500  # from here BLAS makes good use of its own threads; below, they only idle beside ours
FEW_DUMMIES = 16  # on so few terms, each of many passes is quicker with dummies than with sums by code
COSTLY_QR = 1e8  # rows × terms²: from here a QR pass takes longer than eigenvectors and a check of them
WOODBURY_ROWS = 2000  # the products of so many rows are factored in the time of a few dozen passes
WOODBURY_CELLS = 30_000_000  # the most that sparse rows are filled in for that: 240 MB
FACTOR_CELLS = 50  # terms³ ÷ this: the cells, zeros and all, whose passes take as long as a factorization
SLIGHT_RIDGE = 1e-4  # of a variance: under less, conjugate gradients need about as many steps as there are rows
MOST_SUSPECTS = 500  # columns that a matrix-free fit gives a QR pass, to find which of them are collinear
SAMPLE_ROWS_A_TERM = 30  # with so many, a sample's Hessian makes each gradient step gain about a digit
SAMPLED_CELLS = 200_000  # on a smaller table, Newton steps make fewer calls and are quicker


class Shape(Struct, frozen=True):
    rows: int | None  # None if they have not been counted
    terms: int
    sparse: bool = False
    in_memory: bool = False
    coded: bool = False  # sparse through its categories

    def fits_in(self, cells: int) -> bool:
        return self.rows is not None and self.rows * (self.terms + 1) <= cells

    @property
    def wide(self) -> bool:
        return self.rows is not None and self.terms > self.rows

    @property
    def small(self) -> bool:
        return self.fits_in(SMALL_CELLS)

    @property
    def tiny(self) -> bool:
        return self.small and self.fits_in(TINY_CELLS)

    @property
    def literal(self) -> bool:
        return self.in_memory and self.fits_in(LITERAL_CELLS)

    @property
    def short_and_sparse(self) -> bool:
        """A ridge's passes are then quicker than a factorization. With categories, `effects` is worth the wait."""
        return self.sparse and not self.coded and self.fits_in(self.terms**3 // FACTOR_CELLS)

    @property
    def qr_is_costly(self) -> bool:
        return self.rows is not None and self.rows * self.terms**2 > COSTLY_QR and self.rows > 4 * self.terms

    @property
    def sample_rows(self) -> int:
        """For a likelihood's preconditioner; 0 if a sample would be too much of the table to save anything."""
        rows = self.rows or 0
        sample = max(SAMPLE_ROWS_A_TERM * (self.terms + 1), rows // 32)
        return sample if 3 * sample <= rows and not self.fits_in(SAMPLED_CELLS) else 0

    def suits_woodbury(self, penalty: Penalty) -> bool:
        """On sparse rows conjugate gradients are quicker, unless the ridge of many columns is slight."""
        if not (penalty.ridged and self.in_memory and self.rows and self.rows <= WOODBURY_ROWS):
            return False
        slight = np.count_nonzero(penalty.l2[penalty.movable] <= SLIGHT_RIDGE)
        return not self.sparse or (self.fits_in(WOODBURY_CELLS) and bool(slight > self.rows / 10))


class Job(Struct, frozen=True):
    """What is asked of the rows: a loss and a penalty, and whether more than coefficients will be wanted."""

    objective: ObjectiveOptions = ObjectiveOptions()
    needs_summary: bool = False  # even one that is larger than the table
    prefers_summary: bool = False  # even where a penalized fit is quicker without
    folds: bool = False

    @classmethod
    def of(cls, options: Options, prefers_summary: bool = False) -> "Job":
        needed = bool(options.needing_summary)
        return cls(
            options.objective, needed, prefers_summary or not options.descent.automatic, bool(options.evaluation.folds)
        )


PLAIN = Job()


def choose_route(shape: Shape, job: Job) -> Route:
    if shape.terms > (SPARSE_SUMMARY_WIDTH if shape.sparse else SUMMARY_WIDTH):
        return "matrix-free"
    if shape.wide and shape.terms > WIDE and not job.needs_summary:
        return "matrix-free"
    if not job.objective.loss_class.quadratic:
        return "rows"
    return "matrix-free" if _quicker_without_summary(shape, job) else "summary"


def _quicker_without_summary(shape: Shape, job: Job) -> bool:
    """A lasso uses few of the products, and a penalized fit with fewer rows than terms needs none."""
    objective = job.objective
    ridge_search = objective.searched == "l2" and not (objective.l1 or objective.nonnegative or objective.bounds)
    many = MANY_TERMS_IN_A_RIDGE_SEARCH if ridge_search else MANY_TERMS
    if shape.terms < many or not shape.in_memory or job.needs_summary or job.prefers_summary:
        return False
    if shape.wide:
        return bool(objective.l1 or objective.l2)
    if objective.searched or job.folds:  # one summary serves every fold and strength
        return False
    return bool(objective.l1 or (objective.l2 and shape.short_and_sparse))
