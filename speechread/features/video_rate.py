"""Mouth images at the frame rate that the lipreading network expects."""

from speechread.features.stream import Stream

TARGET_RATE = 25  # Hz
NATIVE_RATES = (22, 28)  # within the speed perturbation of training; interpolation would only blur these


def resample_images(images: Stream) -> Stream:
    """Return `images` (T, pixels) at about TARGET_RATE, with the invalid frames interpolated and still invalid."""
    is_native = len(images) < 2 or NATIVE_RATES[0] * images.frame_shift <= 1 <= NATIVE_RATES[1] * images.frame_shift
    return images.resample(images.times) if is_native else images.resample_to_rate(TARGET_RATE)
