"""The spring of spring.cu, in NumPy. Each function gets one row for each candidate."""

import numpy as np

bounds = [(0.05, 2), (0.25, 1.3), (2, 15)]
integers = [2]


def objective(x):
    wire, coil, turns = x.T
    return (turns + 2) * coil * wire**2


def constraints(x):  # Each column must be at most 0.
    wire, coil, turns = x.T
    deflection = coil**3 * turns / (71785 * wire**4)
    stress = (4 * coil - wire) * coil / (12566 * wire**3 * (coil - wire)) + 1 / (5108 * wire**2)
    surge = 140.45 * wire / (coil**2 * turns)
    return np.column_stack([1 - deflection, stress - 1, 1 - surge, wire + coil - 1.5])
