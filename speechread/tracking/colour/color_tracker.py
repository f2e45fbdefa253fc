"""Patterson's tracker (3.2): color classification, then template searches for the face and the lips."""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
from pydantic import Field

from speechread.arrays import Arrays, Floats, Pixels, add_prefix, create_rng, select_by_prefix
from speechread.config.settings import UserPath
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError
from speechread.media.video import Frame
from speechread.tracking.colour.color_examples import (
    MASK_SUFFIX,
    ColorExample,
    PixelSample,
    generate_mesh_examples,
    read_mask_examples,
)
from speechread.tracking.colour.color_model import (
    FACE,
    LIPS,
    NON_FACE,
    SHADOW,
    ColorClasses,
    ColorModel,
    compute_relative_curves,
    fit_color_class,
)
from speechread.tracking.colour.mouth_detector import ColorMouthDetector, ColorSearchSettings, MouthMeasurement
from speechread.tracking.patches import PatchEncoder
from speechread.tracking.smoothing import interpolate_values, smooth_values
from speechread.tracking.track import Track
from speechread.tracking.tracker import Tracker, TrackerContext

MAX_PIXELS_PER_CLASS = 12000
EXPOSURE_RANGE = (0.45, 1.15)  # the gains under which the initial search must still detect a face
SHADED_FRACTION, SHADING_STD = 0.25, 50  # shading augmentation: the fraction of pixels, and its sigma in levels


class ColorTracker(Tracker, ColorSearchSettings):
    """The defaults include the paper's proposed extensions; the tracker `colour_paper` is the published form."""

    kind: Literal["colour"] = "colour"
    mixtures: int = Field(6, ge=1, le=32, description="Gaussians in each color class")
    teeth_and_shadow: bool = Field(True, description="Add teeth and shadow classes, which count as lips")
    per_talker: bool = Field(False, description="Train speaker-dependent classes; unseen speakers use shared classes")
    masks: UserPath | None = Field(
        None, description=f"Train on SPEAKER/NAME.png and NAME{MASK_SUFFIX} in this directory, instead of mesh labels"
    )
    smoothing: float = Field(0.12, ge=0, description="Gaussian sigma for smoothing the mouth center, in seconds")
    scale_smoothing: float = Field(0.3, ge=0, description="Gaussian sigma for smoothing the face width, in seconds")

    @property
    def is_trainable(self) -> bool:
        return True

    @property
    def is_face_model_required(self) -> bool:
        return self.masks is None

    @property
    def provided_landmarks(self) -> frozenset[str]:
        return frozenset({"outer_lips"})

    def fit_parameters(self, training: list[Utterance], context: TrackerContext) -> Arrays:
        if self.masks:
            examples = list(read_mask_examples(training, self.masks))
            reason = f"{self.masks} contains no SPEAKER/NAME{MASK_SUFFIX} for any training speaker"
        else:
            examples = list(generate_mesh_examples(training, context.face_models))
            reason = "the mesh finds no face in the training clips; set masks to a directory of masks"
        if not examples:
            raise SpeechreadError(f"the colour tracker has no training examples: {reason}")
        return self.fit_examples(examples)

    def fit_examples(self, examples: list[ColorExample]) -> Arrays:
        """Fit the shared color classes to `examples`, and each speaker's classes if `per_talker` is set."""
        parameters = add_prefix("shared", self._fit_classes(examples))
        for speaker in sorted({example.speaker for example in examples} if self.per_talker else ()):
            classes = self._fit_classes([example for example in examples if example.speaker == speaker])
            parameters |= add_prefix(f"talker/{speaker}", classes)
        return parameters

    def _fit_classes(self, examples: list[ColorExample]) -> Arrays:
        """Fit classes for the initial search (in raw RGB), for subsequent searches, and for the mouth window."""
        samples = [example.full_sample for example in examples]
        initial = self._fit_gaussians(samples, _perturb_exposure if self.adapt else _convert_to_float)
        transform = _normalize_by_skin if self.adapt else _convert_to_float
        tracking = self._fit_gaussians(samples, transform) if self.adapt else initial
        mouth = self._fit_gaussians([e.mouth_sample for e in examples], transform) if self.surround else tracking
        return {"first": initial, "later": tracking, "tight": mouth}

    def _fit_gaussians(self, samples: list[PixelSample], transform: Callable[[Pixels, Floats], Floats]) -> Floats:
        priors = np.mean([sample.area_fractions for sample in samples], axis=0)
        rows = []
        for label in range((SHADOW if self.teeth_and_shadow else LIPS) + 1):
            colors = np.concatenate([transform(sample.pixels[label], sample.skin_color) for sample in samples])
            stride = len(colors) // MAX_PIXELS_PER_CLASS + 1
            rows.append(fit_color_class(colors[::stride], label, priors[label], self.mixtures))
        if not all(len(rows[label]) for label in (NON_FACE, FACE, LIPS)):
            raise SpeechreadError("the colour tracker's training images have too few background, face or lip pixels")
        return np.vstack(rows)

    def track_speaker(self, frames: Iterable[Frame], context: TrackerContext) -> Track:
        prefix = f"talker/{context.utterance.speaker}" if context.utterance else "shared"
        parameters = select_by_prefix(prefix, context.parameters) or select_by_prefix("shared", context.parameters)
        if not parameters:
            raise SpeechreadError("the colour tracker must be trained first; use the tracker of a trained system")
        classes = (ColorClasses.from_gaussians(parameters[name]) for name in ("first", "later", "tight"))
        detector, encoder = ColorMouthDetector(self, *classes), PatchEncoder(self.patch_format)
        times, mouths, skin_colors = [], [], []
        for frame in frames:
            if mouth := detector.process_frame(frame):
                encoder.add_frame(frame, mouth.center, detector.smoothed_scale)
                skin_colors.append(detector.mouth_model.skin_color)
            else:
                encoder.add_blank_patch()
            times.append(frame.time)
            mouths.append(mouth)
        if not times:
            return Track.create_empty()
        skin = np.median(np.array(skin_colors), axis=0) if self.adapt and skin_colors else None
        return self._build_track(np.array(times), mouths, encoder, ColorModel(detector.mouth_model.classes, skin))

    def _build_track(
        self, times: Floats, detections: list[MouthMeasurement | None], encoder: PatchEncoder, model: ColorModel
    ) -> Track:
        valid = np.array([mouth is not None for mouth in detections])
        mouths = [mouth or MouthMeasurement.create_without_contour(np.zeros(2), 1.0) for mouth in detections]
        center = smooth_values(times, np.array([mouth.center for mouth in mouths]), valid, self.smoothing)
        scale = smooth_values(times, np.array([mouth.scale for mouth in mouths]), valid, self.scale_smoothing)
        angle = np.array([mouth.angle for mouth in mouths])
        angle = np.nan_to_num(interpolate_values(times, angle, np.isfinite(angle), valid))
        points: dict[str, Floats] = {"outer_lips": np.array([mouth.contour for mouth in mouths], np.float32)}
        return Track(times, valid, center, angle, scale, encoder.build_patches(), points, model.to_arrays())


def _convert_to_float(pixels: Pixels, skin: Floats) -> Floats:
    return pixels.astype(float)


def _normalize_by_skin(pixels: Pixels, skin: Floats) -> Floats:
    """Normalize `pixels`, and shade some: few training speakers have lips that are lighter than a beard."""
    rng, shape = create_rng(skin), (len(pixels), 1)
    shading = (rng.random(shape) < SHADED_FRACTION) * rng.normal(0, SHADING_STD, shape)
    return np.take_along_axis(compute_relative_curves(skin), pixels, axis=0) + shading


def _perturb_exposure(pixels: Pixels, skin: Floats) -> Floats:
    exposed: Floats = (pixels * create_rng(skin).uniform(*EXPOSURE_RANGE, (len(pixels), 1))).clip(0, 255)
    return exposed
