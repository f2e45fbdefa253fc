"""Training batches, with augmentation in time: speed, word order, frame rate and masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speechread.arrays import Arrays, Floats, Ints, Pixels
from speechread.networks.lipreader.architecture import OUTPUTS_PER_FRAME
from speechread.networks.lipreader.settings import LipreaderTraining

LABELS_PER_FRAME = 4
SOURCE_FRAMES = 72  # of a clip, from which one window is interpolated
MAX_SEGMENTS = 24  # runs of one unit in a window
MAX_LOG_SPEED, LOCAL_LOG_SPEED_STD = 0.22, 0.1
MAX_MASKED_FRAMES = 6
FRAME_STEP_RANGE = (1.3, 2.1)  # simulates 12 to 19 frames per second


@dataclass(frozen=True)
class LipClip:
    images: Pixels  # (T, side, side) uint8 at about 25 frames per second, with a margin around the network's input
    states: Ints  # (LABELS_PER_FRAME * T,) pdf ids
    units: Ints  # (LABELS_PER_FRAME * T,) the word or phone of each of `states`; 0 is silence
    phones: Ints | None = None  # (LABELS_PER_FRAME * T,) auxiliary classes: the pdf ids of a phone system
    audio: Floats | None = None  # (LABELS_PER_FRAME * T, D) auxiliary regression targets: standardized audio features


@dataclass(frozen=True)
class Targets:
    """The classes of `LipClip`'s labels."""

    pdf_units: Ints  # (P,) each pdf's unit; 0 is silence
    pdf_weights: Floats  # (P,) the loss weight of each pdf's frames
    phone_count: int = 0


def build_batch(clips: Sequence[LipClip], settings: LipreaderTraining, rng: np.random.Generator) -> Arrays:
    """Sample one window of W frames from each of the B `clips`.

    Returns:
        `images` (B, SOURCE_FRAMES, side, side) and `interpolation` (B, W, SOURCE_FRAMES), whose product is the window;
        and, for each of the window's OUTPUTS_PER_FRAME * W outputs, `segments` and the labels that the clips have.
    """
    images = np.zeros((len(clips), SOURCE_FRAMES, *clips[0].images.shape[1:]), np.uint8)
    rows: list[Arrays] = []
    for clip, source in zip(clips, images, strict=True):
        frame_count = min(len(clip.images), SOURCE_FRAMES)
        start = int(rng.integers(len(clip.images) - frame_count + 1))
        source[:frame_count] = clip.images[start : start + frame_count]
        offset = LABELS_PER_FRAME * start
        indices = _sample_label_indices(clip.units[offset : offset + LABELS_PER_FRAME * frame_count], settings, rng)
        labels = {"states": clip.states, "phones": clip.phones, "audio": clip.audio}
        row = {name: values[offset + indices] for name, values in labels.items() if values is not None}
        is_boundary = np.diff(clip.units[offset + indices], prepend=clip.units[offset + indices[0]]) != 0
        row["segments"] = np.minimum(is_boundary.cumsum(), MAX_SEGMENTS - 1)
        positions = indices[::OUTPUTS_PER_FRAME] / LABELS_PER_FRAME
        rows.append(row | {"interpolation": _sample_interpolation(positions, frame_count, settings, rng)})
    batch = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    typed = {name: array.astype(np.int64 if array.dtype.kind == "i" else np.float32) for name, array in batch.items()}
    return typed | {"images": images}


def _sample_label_indices(units: Ints, settings: LipreaderTraining, rng: np.random.Generator) -> Ints:
    """Sample each output's index in `units`, at a varying speed. Beyond its ends, the clip is played backward."""
    output_count, order = OUTPUTS_PER_FRAME * settings.window, np.arange(len(units))
    if rng.random() < settings.shuffled_share:
        segments = np.split(order, np.flatnonzero(np.diff(units)) + 1)
        order = np.concatenate([segments[index] for index in rng.permutation(len(segments))])
    knots = rng.uniform(-MAX_LOG_SPEED, MAX_LOG_SPEED) + rng.normal(0, LOCAL_LOG_SPEED_STD, 8)
    speeds = np.exp(np.interp(np.linspace(0, len(knots) - 1, output_count), np.arange(len(knots)), knots))
    positions = np.cumsum(speeds * LABELS_PER_FRAME / OUTPUTS_PER_FRAME)
    slack, overhang, last = len(units) - positions[-1], 2 * LABELS_PER_FRAME, len(units) - 1
    positions += rng.uniform(min(slack, 0) - overhang, max(slack, 0) + overhang)
    indices: Ints = order[np.abs((positions + last) % (2 * last) - last).round().astype(int)]
    return indices


def _sample_interpolation(
    positions: Floats, frame_count: int, settings: LipreaderTraining, rng: np.random.Generator
) -> Floats:
    """Build the weights (W, SOURCE_FRAMES) that interpolate `frame_count` frames at `positions` (W,), with a mask."""
    if rng.random() < 0.5:  # video at its native rate is not blended
        positions = 0.3 * positions + 0.7 * positions.round()
    frame_step = rng.uniform(*FRAME_STEP_RANGE) if rng.random() < settings.degraded_share else 1
    left, fractions = np.divmod(positions / frame_step, 1)
    weights, rows = np.zeros((len(positions), SOURCE_FRAMES)), np.arange(len(positions))
    for kept_frames, kept_weights in ((left, 1 - fractions), (left + 1, fractions)):
        weights[rows, (kept_frames * frame_step).round().astype(int).clip(max=frame_count - 1)] += kept_weights
    mask_start = rng.integers(len(positions))
    weights[mask_start : mask_start + rng.integers(MAX_MASKED_FRAMES + 1)] = weights.mean(axis=0)
    return weights
