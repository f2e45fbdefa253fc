"""Chroma keying: segmenting a speaker from a plain green or blue background."""

from functools import cache

import cv2
import numpy as np

from speechread.arrays import Floats, Ints, Pixels
from speechread.runtime.kernels import Kernel

WORKING_HEIGHT = 144  # pixels; video subsamples chroma anyway
RGB_TO_CHROMA = np.array([[-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)  # to Cb and Cr (BT.601)
MIN_CHROMA = 3.0  # of a background; some are nearly gray
MIN_KEYED_EDGE_FRACTION = 0.6  # of the image's upper edges
SOFT_KEY_RANGE = 0.25, 0.55  # the fractions of the background's chroma at which the matte is 0 and 1
HUE_TOLERANCE = 1.0  # the tangent of the angle by which a pixel's hue may differ from the background's


def compute_background_matte(image: Pixels) -> Floats | None:
    """Compute the (H, W) matte of `image` (H, W, 3): 1 for background, 0 for foreground.

    The key color is estimated from the top and upper side edges of each image, so it follows changes in lighting.
    Returns None if the background is not plain green or blue.
    """
    height, width = image.shape[:2]
    interpolation = cv2.INTER_AREA if height > 2 * WORKING_HEIGHT else cv2.INTER_LINEAR  # the latter is much faster
    downscaled = cv2.resize(
        image, (max(1, WORKING_HEIGHT * width // height), WORKING_HEIGHT), None, 0, 0, interpolation
    )
    edges = _get_edge_indices(downscaled.shape[1])
    edge_chroma = np.sort(RGB_TO_CHROMA @ downscaled.reshape(-1, 3).take(edges, axis=0).T.astype(np.float32))
    blue, red = edge_chroma[:, len(edges) // 2].tolist()  # the median
    squared_norm = blue**2 + red**2
    if squared_norm < MIN_CHROMA**2:
        return None
    projection = np.array([[blue, red], [red, -blue]], np.float32) @ RGB_TO_CHROMA / squared_norm
    matte = np.empty(downscaled.shape[:2], np.float32)
    _compute_key_weights(downscaled.reshape(-1, 3), projection, matte.ravel())
    is_keyed = matte > 0
    keyed_edges = edges[is_keyed.take(edges)]
    if len(keyed_edges) < MIN_KEYED_EDGE_FRACTION * len(edges):
        return None
    # Blue eyes and a green tie are not background, which is connected to the edges.
    label_count, labels = cv2.connectedComponents(is_keyed.view(np.uint8), connectivity=4)
    touches_edge = np.bincount(np.take(labels, keyed_edges), minlength=label_count) > 0
    if not touches_edge[1:].all():
        matte *= touches_edge.take(np.asarray(labels, np.int32))
    return np.asarray(cv2.resize(matte, (width, height)), np.float32)


@cache
def _get_edge_indices(width: int) -> Ints:
    """Return the flat indices of the top and upper side edges, in an image of `WORKING_HEIGHT` rows and `width`."""
    edges = np.zeros((WORKING_HEIGHT, width), bool)
    edges[2:6] = edges[: WORKING_HEIGHT // 2, 2:6] = edges[: WORKING_HEIGHT // 2, -6:-2] = True
    return np.flatnonzero(edges)


@Kernel
def _compute_key_weights(pixels: Pixels, projection: Floats, weights: Floats) -> None:
    """Write each of the RGB `pixels`' (N, 3) similarity to the key color to `weights` (N,), from 0 to 1.

    `projection` (2, 3) gives a pixel's chroma parallel and orthogonal to the key's, as a fraction of the key's.
    """
    low, high = SOFT_KEY_RANGE
    for n in range(len(pixels)):
        red, green, blue = pixels[n, 0], pixels[n, 1], pixels[n, 2]
        parallel = projection[0, 0] * red + projection[0, 1] * green + projection[0, 2] * blue
        orthogonal = projection[1, 0] * red + projection[1, 1] * green + projection[1, 2] * blue
        is_cool = red < max(green, blue)  # as skin never is
        is_keyed = is_cool & (parallel > low) & (abs(orthogonal) < HUE_TOLERANCE * parallel)
        weights[n] = min((parallel - low) / (high - low), 1.0) * is_keyed


def replace_background(image: Pixels, matte: Floats, background: Pixels) -> Pixels:
    """Blend `image` with `background`, both (H, W, 3), whose weight is `matte` (H, W)."""
    return cv2.blendLinear(image, background, 1 - matte, matte)
