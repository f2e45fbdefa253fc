"""Compiled kernels that reduce components' log densities to GMM log likelihoods and statistics.

The C library's exp and log are scalar. The series approximations here are as accurate as a float32 log
likelihood, and the compiler vectorizes them over eight lanes.
"""

from typing import Any

import numpy as np
from numpy import float32, int32

from speechread.arrays import Floats, Ints
from speechread.runtime.kernels import Kernel, inline_function

MIN_LOG_RATIO = float32(-24)  # in nats, relative to the best component; anything lower is below rounding error
LOG_2, SQRT_2 = float32(np.log(2)), float32(np.sqrt(2))
ONE, HALF, THIRD, FIFTH, SIXTH, INVERSE_24, INVERSE_120 = (float32(1 / n) for n in (1, 2, 3, 5, 6, 24, 120))
FRACTION_BITS, EXPONENT_BIAS = 23, 127  # of a float32


@inline_function
def _compute_power_of_two(exponent: Any) -> Any:
    return int32((exponent + EXPONENT_BIAS) << FRACTION_BITS).view(float32)


@inline_function
def _approximate_exp(x: Any) -> Any:
    """Approximate exp(`x`) for x <= 0, with a relative error below 4e-6."""
    x = x if x > MIN_LOG_RATIO else MIN_LOG_RATIO
    exponent = np.floor(x / LOG_2 + HALF)
    r = x - exponent * LOG_2
    series = ONE + r * (ONE + r * (HALF + r * (SIXTH + r * (INVERSE_24 + r * INVERSE_120))))
    return _compute_power_of_two(int32(exponent)) * series


@inline_function
def _approximate_log(x: Any) -> Any:
    """Approximate log(`x`) for x >= 1, with an absolute error below 2e-6."""
    exponent = int32((float32(x * SQRT_2).view(int32) >> FRACTION_BITS) - EXPONENT_BIAS)
    power = _compute_power_of_two(exponent)
    z = (x - power) / (x + power)
    return float32(exponent) * LOG_2 + (z + z) * (ONE + z * z * (THIRD + z * z * FIFTH))


@inline_function
def _expand_frame(frame: Floats, expanded: Floats) -> None:
    dimension = len(frame)
    squares = expanded[dimension:]
    for d in range(dimension):
        expanded[d], squares[d] = frame[d], frame[d] * frame[d]
    squares[dimension] = 1


@inline_function
def _compute_posteriors(expanded: Floats, coefficients: Floats, start: Any, count: Any, posteriors: Floats) -> Any:
    """Write the unnormalized posteriors of `count` components from row `start`; return their log scale and sum."""
    maximum, normalizer = float32(-np.inf), float32(0)
    for component in range(count):
        row, density = coefficients[start + component], float32(0)
        for d in range(len(row)):
            density += row[d] * expanded[d]
        posteriors[component], maximum = density, max(maximum, density)
    for component in range(count):
        log_ratio = posteriors[component] - maximum
        posteriors[component] = _approximate_exp(log_ratio) if log_ratio > MIN_LOG_RATIO else float32(0)
        normalizer += posteriors[component]
    return maximum, normalizer


@Kernel
def expand_frames(frames: Floats, expanded: Floats) -> None:
    """Write [x, x^2, 1] for each row x of `frames` (T, D) to `expanded` (T, 2D + 1)."""
    for t in range(len(frames)):
        _expand_frame(frames[t], expanded[t])


@Kernel
def sum_component_densities(log_densities: Floats, offsets: Ints, totals: Floats, scores: Floats, column: int) -> None:
    """Write each pdf's log-sum-exp of `log_densities` (G, T) to `log_likelihoods` (T, U), starting at `column`.

    `offsets` minus its first element delimits each pdf's rows. `totals` (T,) is a scratch buffer.
    """
    frame_count = len(scores)
    for pdf_index in range(len(offsets) - 1):
        start, end = offsets[pdf_index] - offsets[0], offsets[pdf_index + 1] - offsets[0]
        maximum = log_densities[start]
        if end > start + 1:
            for t in range(frame_count):
                totals[t] = 1
            for component in range(start + 1, end):
                row = log_densities[component]
                for t in range(frame_count):  # the total is relative to the running maximum
                    is_max, ratio = row[t] > maximum[t], _approximate_exp(-abs(row[t] - maximum[t]))
                    totals[t] = totals[t] * (ratio if is_max else ONE) + (ONE if is_max else ratio)
                    maximum[t] = row[t] if is_max else maximum[t]
            for t in range(frame_count):
                maximum[t] += _approximate_log(totals[t])
        for t in range(frame_count):
            scores[t, np.uint64(column + pdf_index)] = maximum[t]


@Kernel
def accumulate_moments(
    frames: Floats, pdf_ids: Ints, coefficients: Floats, offsets: Ints, scratch: Floats, moments: Floats, total: Floats
) -> None:
    """Add the posterior-weighted [x, x^2, 1] of `frames` (N, D) to `moments` (G, 2D + 1).

    The components of each frame's pdf in `pdf_ids` (N,) start at row `offsets[pdf_id]` of `moments` and
    `coefficients`. The log likelihood is added to `total[0]`, and `scratch` holds two temporary rows.
    """
    expanded, posteriors, width = scratch[0], scratch[1], coefficients.shape[1]
    for n in range(len(frames)):
        if pdf_ids[n] < 0:
            continue
        start, component_count = offsets[pdf_ids[n]], offsets[pdf_ids[n] + 1] - offsets[pdf_ids[n]]
        _expand_frame(frames[n], expanded)
        maximum, normalizer = _compute_posteriors(expanded, coefficients, start, component_count, posteriors)
        total[0] += maximum + _approximate_log(normalizer)
        for component in range(component_count):
            if posteriors[component]:
                sums, posterior = moments[start + component], posteriors[component] / normalizer
                for d in range(width):
                    sums[d] += posterior * expanded[d]


@Kernel
def sum_posteriors(log_likelihoods: Floats, maxima: Floats, pdf_weights: Floats, sums: Floats) -> None:
    """Write to `sums` (3, T) each frame's sums of p, p * log(p) and p * `pdf_weights` (U,) over the pdfs.

    The unnormalized posterior p is the exponential of `log_likelihoods` (T, U) minus the frame's `maxima` (T,).
    """
    for t in range(len(log_likelihoods)):
        row, maximum = log_likelihoods[t], maxima[t]
        total = log_total = weighted_total = float32(0)
        for column in range(len(row)):
            log_posterior = row[column] - maximum
            log_posterior = log_posterior if log_posterior > MIN_LOG_RATIO else MIN_LOG_RATIO
            posterior = _approximate_exp(log_posterior)
            total += posterior
            log_total += posterior * log_posterior
            weighted_total += posterior * pdf_weights[column]
        sums[0, t], sums[1, t], sums[2, t] = total, log_total, weighted_total


@Kernel
def average_coefficients(
    frames: Floats, pdf_ids: Ints, coefficients: Floats, offsets: Ints, scratch: Floats, averages: Floats
) -> None:
    """Add each frame's posterior-weighted `coefficients` to `averages` (N, 2D + 1); see `accumulate_moments`."""
    expanded, posteriors = scratch[0], scratch[1]
    for n in range(len(frames)):
        start, component_count = offsets[pdf_ids[n]], offsets[pdf_ids[n] + 1] - offsets[pdf_ids[n]]
        _expand_frame(frames[n], expanded)
        _, normalizer = _compute_posteriors(expanded, coefficients, start, component_count, posteriors)
        average = averages[n]
        for component in range(component_count):
            row, posterior = coefficients[start + component], posteriors[component] / normalizer
            for d in range(len(row)):
                average[d] += posterior * row[d]


@Kernel
def add_moments(frames: Floats, rows: Ints, moments: Floats) -> None:
    """Add [x, x^2, 1] of each of `frames` (N, D) to its row in `rows` (N,) of `moments` (R, 2D + 1)."""
    dimension = frames.shape[1]
    for n in range(len(frames)):
        frame, sums, squares = frames[n], moments[rows[n]], moments[rows[n], dimension:]
        for d in range(dimension):
            sums[d] += frame[d]
            squares[d] += np.float64(frame[d]) * frame[d]
        squares[dimension] += 1
