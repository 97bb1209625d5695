"""The method, as a textbook. This folder needs only NumPy, and runs on its own.

Read `loop`, `linear` and `rules` for gradient descent, and `conjugate` for the descent that needs no learning rate.
`penalty` and `proximal` add the lasso, and `newton` takes over where gradient steps stall.

>>> import numpy as np
>>> from gradfit.descent.linear import MeanLoss
>>> from gradfit.descent.loop import descend
>>> from gradfit.descent.rules import Optimizer
>>> cost = MeanLoss(np.array([[1.0, 1], [1, 2], [1, 4]]), np.array([2.0, 4, 7]))
>>> outcome = descend(cost, Optimizer(rate=0.1), cost.at(np.zeros(2)), steps=1000)
>>> outcome.point.theta.round(4).tolist(), outcome.reason.value
([0.5, 1.6429], 'out of steps')
"""
