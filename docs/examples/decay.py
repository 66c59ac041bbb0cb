"""Fit a decay, height * exp(-rate * t) + floor, to measurements."""

import numpy as np

import gpuseg

times = np.linspace(0, 5, 50)
measured = 3 * np.exp(-1.5 * times) + 0.5


def misfit(x):  # One row for each candidate.
    height, rate, floor = x.T[:, :, None]
    return ((height * np.exp(-rate * times) + floor - measured) ** 2).sum(axis=1)


found = gpuseg.optimize(misfit, bounds=[(0, 10), (0, 5), (-1, 1)])
print(found.x.round(3).tolist())  # [3.0, 1.5, 0.5]
