"""Derive the polynomials of the elementary functions in cktile_common/lang/, and print them.

Each is a weighted minimax fit by Lawson's iteration. Coefficients are rounded to fp32 from the
lowest degree up, and the rest are fitted again after each rounding.
"""

import math

import numpy as np

POINTS = 4000


def minimax(basis, wanted):
    weights = np.ones(len(wanted))
    for _ in range(150):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], wanted * root)[0]
        weights *= np.abs(basis @ solution - wanted) + 1e-300
        weights /= weights.sum()
    return solution


def fit(name, low, high, function, fixed, powers, unit=None):
    """Approximate `function(x)` by `fixed(x)` plus a sum of `powers` of x.

    The error is relative, or counted in `unit(x)`.
    """
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(POINTS) + 0.5) / POINTS)
    scale = (unit or function)(x)
    basis = x[:, None] ** np.array(powers) / scale[:, None]
    wanted = function(x) / scale - fixed(x) / scale
    coefficients = []
    for column in range(len(powers)):
        coefficients.append(np.float32(minimax(basis[:, column:], wanted)[0]))
        wanted = wanted - basis[:, column] * coefficients[-1]
    error = np.abs(wanted).max()
    print(f"{name} = ({', '.join(map(str, coefficients))})  # Relative error {error:.1e}.")


def main():
    low, high = np.sqrt(0.5) - 1, np.sqrt(2) - 1
    fit("_EXP2", -0.5, 0.5, np.exp2, np.ones_like, range(1, 7))
    fit("_EXP", -0.3467, 0.3467, np.exp, lambda x: 1 + x, range(2, 7))
    fit("_LOG", low, high, np.log1p, lambda x: x, range(2, 11))
    fit("_TANH", 0, 0.75, np.tanh, lambda x: x, range(3, 15, 2))
    fit("_SIN", 0, np.pi / 4, np.sin, lambda x: x, range(3, 9, 2))
    fit("_COS", 0, np.pi / 4, np.cos, lambda x: 1 - x * x / 2, range(4, 10, 2))
    erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)
    fit("_ERF", 0, 0.9375, erf, lambda x: x, range(1, 13, 2))
    fit(
        "_LOG_ERFC",
        0.9375,
        4,
        lambda x: np.log(erfc(x)),
        np.negative,
        range(1, 8),
        lambda x: 1 / erfc(x),
    )


if __name__ == "__main__":
    main()
