"""An independent optimum for every loss and penalty: a primal-dual interior point method, in 90-digit decimals.

Each term of the cost is weight × the most that u·r − h·u²/2 can be for u within a range. A penalty is one more row.
"""

from decimal import Decimal, localcontext

import numpy as np

decimals = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])


def _solve(matrix, right):
    rows = np.column_stack([matrix, right])
    for i in range(len(rows)):
        rows[i] /= rows[i, i]
        others = np.arange(len(rows)) != i
        rows[others] -= np.outer(rows[others, i], rows[i])
    return rows[:, -1]


class Program:
    """`low` and `high` limit the loss's slope, and `h` is the width of its quadratic part: None, None, 1 is squares."""

    def __init__(self, x, y, weights, low, high, h, l1=0.0, l2=0.0, raw=False):
        with localcontext(prec=90):
            x, w = decimals(x), decimals(np.ones(len(y)) if weights is None else weights)
            w, one = w / w.sum(), Decimal(1)
            self.means = w @ x
            self.spreads = np.array([variance.sqrt() for variance in w @ (x - self.means) ** 2])
            self.y_spread = (w @ (decimals(y) - w @ decimals(y)) ** 2).sqrt() or one
            limits = (-one, one) if low is None else decimals([low, high])
            rows = [
                ([one, *row], v, k, *limits, Decimal(h), low is not None)
                for row, v, k in zip(x, decimals(y), w, strict=True)
            ]
            for unit in np.diag([0 * one, *self.spreads ** (not raw)])[1:]:
                rows += [(unit, 0 * one, Decimal(l1), -one, one, 0 * one, True)] * bool(l1)
                rows += [(unit, 0 * one, Decimal(l2), -one, one, one, False)] * bool(l2)
            *columns, limited = zip(*rows, strict=True)
            self.x, self.y, self.w, self.low, self.high, self.h = (np.array(c, dtype=object) for c in columns)
            self.limited = np.array(limited)
            self.optimum = self._minimize()

    def _minimize(self):
        x, y, w, h, box = self.x, self.y, self.w, self.h, self.limited.astype(int).astype(object)
        theta, u, width = 0 * x[0], 0 * y, self.high - self.low
        s, t = (box * (abs(y).max() + 1 + np.maximum(sign * y, 0)) for sign in (1, -1))
        ridge = np.diag(w @ x**2 * Decimal("1e-55") + Decimal("1e-80"))
        for _ in range(400):
            a, b = np.where(self.limited, u - self.low, 1), np.where(self.limited, self.high - u, 1)
            size = ((s * a + t * b) / width).max()
            mu, stiffness = box * width * size / 100, h + s / a + t / b
            q = (x @ theta - y - h * u + mu / a - mu / b) / stiffness
            move = _solve(x.T * (w / stiffness) @ x + ridge, -(w * (u + q)) @ x)
            du = x @ move / stiffness + q
            ds, dt = (mu - s * du) / a - s, (mu + t * du) / b - t
            shrinking = [
                (-change / now)[self.limited]
                for change, now in ((du, a), (-du, b), (ds, s + 1 - box), (dt, t + 1 - box))
            ]
            share = 1 / max(1, np.concatenate(shrinking).max(initial=0) * Decimal("1.005"))
            share = Decimal(share)
            theta, u, s, t = theta + share * move, u + share * du, s + share * ds, t + share * dt
            if size < 1e-26 and share > 0.9:
                return theta
        raise AssertionError("the reference did not converge")

    def cost(self, theta, far=None):
        """With `far`, a residual of the data counts as no larger than that."""
        with localcontext(prec=90):
            r = self.x @ theta - self.y
            r = r if far is None else np.where(self.x[:, 0] == 1, r.clip(-Decimal(far), Decimal(far)), r)
            u = r / np.maximum(self.h, Decimal("1e-60"))
            u = np.where(self.limited, np.minimum(np.maximum(u, self.low), self.high), u)
            return self.w @ (u * r - self.h * u * u / 2)

    def distance(self, theta, most_y_spread=Decimal("Infinity")):
        """What `error_bound` bounds, forgiving only the rounding of θ itself."""
        with localcontext(prec=90):
            change, terms = theta - self.optimum, theta * [1, *self.means]
            at_means = max(abs(change[0] + change[1:] @ self.means) - abs(terms).sum() / 2**53, 0)
            size = max(sum((self.optimum[1:] * self.spreads) ** 2), min(self.y_spread, most_y_spread) ** 2)
            return float((at_means**2 + sum((change[1:] * self.spreads) ** 2)) / size) ** 0.5

    def excess(self, theta):
        """The cost at θ less the lowest, forgiving the rounding of θ to float64."""
        with localcontext(prec=90):
            return min(self.cost(theta), self.cost(_toward(theta, self.optimum))) - self.cost(self.optimum)


def _toward(theta, optimum):
    reach = abs(theta) * Decimal(2) ** -51
    return theta + np.minimum(np.maximum(optimum - theta, -reach), reach)
