"""The automatic descent for squared loss on tables too wide for a summary: every step is a pass over the rows."""

import math
from dataclasses import dataclass
from functools import partial

from gradfit.arrays import Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.distance import distance_estimate, ridge_bound
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Reason
from gradfit.descent.quadratic import Quadratic
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_rows import RowObjective
from gradfit.objectives.woodbury import Woodbury
from gradfit.records import replace
from gradfit.solvers.least_squares import with_fallback, without_unique_optimum
from gradfit.solvers.problems import MatrixFreeProblem
from gradfit.solvers.quadratic import refine
from gradfit.solvers.solution import Solution
from gradfit.solvers.working_set import proximal_budget, proximal_move, working_set_move

_STEPS_A_ROUND = 20_000
_GAIN_A_ROUND = 1e-11  # beyond this, the gradient that conjugate gradients carry along may be mere rounding
_CAUTION = 100  # the least curvature seen so far may be well above the least there is


def matrix_free(problem: MatrixFreeProblem, start: Floats, recorder: Recorder) -> Solution:
    penalty = problem.ranked_penalty
    objective = problem.on_rows(penalty)
    point = objective.at(penalty.within(start))
    if penalty.smooth:
        rule = _conjugate_gradients(problem, objective)
        rounds = _ConjugateRounds(objective, rule, problem.tolerance, recorder, problem.rank.least_curvature)
        solution = refine(objective, point, rounds.best_move, rounds.certify)
        return solution if penalty.ridged else replace(solution, least_curvature=rounds.least_curvature)

    def certify(point: MeasuredPoint) -> Certificate:
        bound = ridge_bound(point, penalty, problem.scaling, problem.tolerance)
        return without_unique_optimum(point, problem, penalty) if math.isinf(bound.error) else bound

    if steps := proximal_budget(point, penalty, problem.whole):
        point = objective.moved(point, proximal_move(point, objective, recorder, steps)[0])
    newton_move = partial(working_set_move, objective=objective, recorder=recorder)
    return with_fallback(refine(objective, point, newton_move, certify), problem, penalty)


def _conjugate_gradients(problem: MatrixFreeProblem, objective: RowObjective) -> ConjugateGradients:
    """With Woodbury's inverse as the preconditioner, each step is a Newton step."""
    scale = 1 / (1 + objective.penalty.l2)
    if not (problem.whole and problem.shape.suits_woodbury(objective.penalty)):
        return ConjugateGradients(scale)
    if woodbury := Woodbury.of(objective, problem.whole):
        return ConjugateGradients(woodbury.solve, patience=5)
    # The ridge is lost in the rounding. But for that, there would be no more steps than rows.
    return ConjugateGradients(scale, patience=2 * len(problem.whole))


@dataclass
class _ConjugateRounds:
    """Conjugate gradients on the rows, which also learn how flat the cost can be."""

    objective: RowObjective
    rule: ConjugateGradients
    tolerance: float
    recorder: Recorder
    least_curvature: float
    rounds: int = 0

    def best_move(self, point: MeasuredPoint) -> tuple[Floats, Reason]:
        penalty = self.objective.penalty
        quadratic = Quadratic(point, self.objective, penalty)
        enough = self.tolerance / 4 * penalty.l2[1:].min(initial=1.0, where=penalty.movable[1:])  # for a ridge's bound
        goal = max(_GAIN_A_ROUND * quadratic.slope(), min(enough, quadratic.slope() / 10))
        end = quadratic.minimize(self.rule, _STEPS_A_ROUND, goal, self.recorder)
        self.recorder.newton_steps += end.steps if callable(self.rule.scale) else 0
        self.least_curvature = min(self.least_curvature, end.state.least_curvature)
        self.rounds += 1
        return end.point.theta, end.reason

    def certify(self, point: MeasuredPoint) -> Certificate:
        penalty = self.objective.penalty
        scaling = self.objective.scaling
        # A very flat direction hides below what is left after one round. Only a second can see it.
        if penalty.ridged or (self.rounds < 2 and point.gradient.any()):
            return ridge_bound(point, penalty, scaling, self.tolerance)
        slope = scaling.stretch * length(penalty.subgradient(point))
        return distance_estimate(slope, self.least_curvature / _CAUTION, scaling.size(point.theta), self.tolerance)
