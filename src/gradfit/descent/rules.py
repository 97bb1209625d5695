"""The textbook update rules, and the schedules for their learning rate.

θ is a parameter, g its gradient, α the learning rate, and t counts the updates from 1.
"""

from dataclasses import dataclass

import numpy as np

from .loop import Objective, Point
from .penalty import Penalty
from .vectors import Number

OPTIMIZERS = ("gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam")
GD, MOMENTUM, NESTEROV, ADAGRAD, RMSPROP, ADAM = range(len(OPTIMIZERS))
EPSILON = 1e-8
RMSPROP_DECAY = 0.9
ADAM_DECAY = 0.999


def gd(theta: Number, gradient: Number, rate: float) -> Number:
    """Gradient descent: θ ← θ − αg."""
    return theta - rate * gradient


def momentum(theta: Number, gradient: Number, velocity: Number, rate: float, beta: float) -> tuple[Number, Number]:
    """Heavy-ball descent (Polyak, 1964): v ← βv + g, then θ ← θ − αv."""
    velocity = beta * velocity + gradient
    return theta - rate * velocity, velocity


def nesterov(theta: Number, gradient: Number, velocity: Number, rate: float, beta: float) -> tuple[Number, Number]:
    """Nesterov's momentum (1983), with θ the look-ahead point: v ← βv + g, then θ ← θ − α(g + βv)."""
    velocity = beta * velocity + gradient
    return theta - rate * (gradient + beta * velocity), velocity


def adagrad(theta: Number, gradient: Number, squares: Number, rate: float, epsilon: float) -> tuple[Number, Number]:
    """AdaGrad (Duchi, Hazan and Singer, 2011): s ← s + g², then θ ← θ − αg / (√s + ε)."""
    squares = squares + gradient**2
    return theta - rate * gradient / (np.sqrt(squares) + epsilon), squares


def rmsprop(theta: Number, gradient: Number, squares: Number, rate: float, epsilon: float) -> tuple[Number, Number]:
    """RMSProp (Tieleman and Hinton, 2012): s ← ρs + (1 − ρ)g², then θ ← θ − αg / (√s + ε)."""
    squares = RMSPROP_DECAY * squares + (1 - RMSPROP_DECAY) * gradient**2
    return theta - rate * gradient / (np.sqrt(squares) + epsilon), squares


def adam(
    theta: Number, gradient: Number, mean: Number, squares: Number, rate: float, beta: float, epsilon: float, t: int
) -> tuple[Number, Number, Number]:
    """Adam (Kingma and Ba, 2015): m ← β₁m + (1 − β₁)g, s ← β₂s + (1 − β₂)g², then θ ← θ − αm̂ / (√ŝ + ε)."""
    mean = beta * mean + (1 - beta) * gradient
    squares = ADAM_DECAY * squares + (1 - ADAM_DECAY) * gradient**2
    mean_hat = mean / (1 - beta**t)
    squares_hat = squares / (1 - ADAM_DECAY**t)
    return theta - rate * mean_hat / (np.sqrt(squares_hat) + epsilon), mean, squares


def update(
    rule: int, theta: Number, gradient: Number, v: Number, s: Number, rate: float, beta: float, epsilon: float, t: int
) -> tuple[Number, Number, Number]:
    """Apply one of the rules. v and s are its memory, and start at zero."""
    if rule == GD:
        theta = gd(theta, gradient, rate)
    elif rule == MOMENTUM:
        theta, v = momentum(theta, gradient, v, rate, beta)
    elif rule == NESTEROV:
        theta, v = nesterov(theta, gradient, v, rate, beta)
    elif rule == ADAGRAD:
        theta, s = adagrad(theta, gradient, s, rate, epsilon)
    elif rule == RMSPROP:
        theta, s = rmsprop(theta, gradient, s, rate, epsilon)
    else:
        theta, v, s = adam(theta, gradient, v, s, rate, beta, epsilon, t)
    return theta, v, s


def decay(schedule: str, done: Number, total: float) -> Number:
    """The share of the rate that is left after `done` of `total` passes over the rows."""
    if schedule == "inverse-sqrt":
        return 1 / np.sqrt(1 + done)
    if schedule == "cosine":
        return (1 + np.cos(np.pi * done / total)) / 2
    return 1.0


def stable_limit(rule: int, curvature: float, beta: float) -> float | None:
    """The rate above which the rule diverges on a quadratic whose largest curvature is given, if there is one."""
    limits = {GD: 2, MOMENTUM: 2 * (1 + beta), NESTEROV: 2 * (1 + beta) / (1 + 2 * beta)}
    return limits[rule] / curvature if rule in limits and curvature > 0 else None


Memory = tuple[int, Number, Number]  # t, v and s


@dataclass(frozen=True)
class Optimizer:
    """One of the updates above, as a rule for the loop. The schedule runs over `total` steps.

    Under a `penalty` with kinks or bounds, each update is followed by its proximal step.
    """

    rate: float
    rule: int = GD
    beta: float = 0.9
    epsilon: float = EPSILON
    schedule: str = "constant"
    total: int = 1
    penalty: Penalty | None = None

    def start(self, point: Point) -> Memory:
        return 0, 0.0, 0.0

    def step(self, objective: Objective, point: Point, state: Memory) -> tuple[Point, Memory]:
        t, v, s = state
        rate = self.rate * decay(self.schedule, t, self.total)
        theta, v, s = update(self.rule, point.theta, point.gradient, v, s, rate, self.beta, self.epsilon, t + 1)
        if self.penalty is not None:
            theta = self.penalty.proximal(theta, rate)
        return objective.at(theta), (t + 1, v, s)
