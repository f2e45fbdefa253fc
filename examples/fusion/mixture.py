"""The sum rule: a weighted mean of the streams' posteriors, where the built-in rule takes a weighted product."""

import numpy as np


def fuse(first, second, weights):
    """Fuse the log likelihoods `first` and `second` (T, U). `weights` (T, 1) are those of `second`."""
    first, second = (scores - np.logaddexp.reduce(scores, axis=1, keepdims=True) for scores in (first, second))
    return np.logaddexp(first, np.log(weights) + second)
