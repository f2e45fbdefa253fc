"""Count the clips without speech, or with speech outside GRID's grammar, for which an exported model gives words."""

import csv
from collections.abc import Iterator
from contextlib import redirect_stderr
from fractions import Fraction
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import cv2
import numpy as np
from typer import Option

from speechread import Model
from speechread.arrays import Floats
from speechread.media.audio import SAMPLE_RATE, Waveform, decode_audio, write_wav
from speechread.media.video import read_frames
from speechread.media.video_writer import make_video_frame, open_video_writer
from speechread.runtime.command import run_main

MIN_SECONDS, MAX_SECONDS, LONG_SECONDS = 2, 5, 60
FRAME_RATE = 25


def main(
    model: Annotated[Path, Option(help="A model directory of the GRID or Lombard GRID recipe")],
    data: Annotated[Path, Option(help="The directory that contains an4/, noise/ and lombard_grid/")],
    music: Annotated[Path | None, Option(help="A recording of music without speech")] = None,
    count: Annotated[int, Option(help="The number of short clips of each kind")] = 30,
) -> None:
    loaded, rng = Model(model), np.random.default_rng(0)
    modalities = {front_end.settings.feature.modality for front_end in loaded.recognizer.collect_front_ends().values()}

    def print_count(kind: str, clips: Iterator[Path]) -> None:
        with redirect_stderr(StringIO()):
            results = [bool(loaded.recognize(clip)) for clip in clips]
        print(f"{kind}: {sum(results)} of {len(results)} clips get words", flush=True)

    with TemporaryDirectory() as directory:
        if "audio" in modalities:
            for kind, samples in _iter_recordings(data / "noise", music, rng):
                lengths = (rng.uniform(MIN_SECONDS, MAX_SECONDS, count) * SAMPLE_RATE).astype(int)
                starts = rng.integers(len(samples) - lengths)
                excerpts = (samples[start : start + length] for start, length in zip(starts, lengths, strict=True))
                print_count(kind, (_write_audio(Path(directory), excerpt) for excerpt in excerpts))
                long_clip = _write_audio(Path(directory), np.resize(samples, LONG_SECONDS * SAMPLE_RATE))
                with redirect_stderr(StringIO()):
                    print(f"    {len(list(loaded.utterances(long_clip)))} sentences in {LONG_SECONDS} s")
            print_count("tones", (_write_audio(Path(directory), _generate_tone(index, rng)) for index in range(count)))
            print_count("AN4", (data / "an4" / row["file"] for row in _read_test_rows(data / "an4")))
        if "video" in modalities:
            rows = _read_test_rows(data / "lombard_grid")
            videos = [data / "lombard_grid" / row["file"] for row in rows[:: len(rows) // count][:count]]
            for kind, is_handheld in (("photograph", False), ("handheld photograph", True)):
                print_count(kind, (_write_photograph(Path(directory), video, is_handheld, rng) for video in videos))


def _iter_recordings(
    noise_directory: Path, music: Path | None, rng: np.random.Generator
) -> Iterator[tuple[str, Floats]]:
    """Yield generated noise, the second half of each noise file (as for a test set), and `music`."""
    spectrum = np.fft.rfft(rng.standard_normal(LONG_SECONDS * SAMPLE_RATE))
    frequencies = np.maximum(np.arange(len(spectrum)) / LONG_SECONDS, 20)
    for kind, exponent in (("white", 0), ("pink", -0.5)):
        yield kind, np.fft.irfft(spectrum * frequencies**exponent)
    for path in sorted(noise_directory.glob("*.wav")):
        yield path.stem, np.array_split(decode_audio(path).samples, 2)[1]
    if music:
        yield "music", decode_audio(music).samples


def _generate_tone(index: int, rng: np.random.Generator) -> Floats:
    """Generate a sine, a square wave, beeps or a sweep, by `index`."""
    times = np.arange(int(rng.uniform(MIN_SECONDS, MAX_SECONDS) * SAMPLE_RATE)) / SAMPLE_RATE
    phases = 2 * np.pi * 100 * 30 ** rng.uniform() * times
    gate = np.sin(2 * np.pi * rng.uniform(0.5, 3) * times) > 0
    tones = np.sin(phases), np.sign(np.sin(phases)), np.sin(phases) * gate, np.sin(phases * (1 + times / 10))
    samples: Floats = tones[index % len(tones)] + 1e-3 * rng.standard_normal(len(times))
    return samples


def _write_audio(directory: Path, samples: Floats) -> Path:
    write_wav(path := directory / "clip.wav", Waveform((0.5 * samples / np.abs(samples).max()).astype(np.float32)))
    return path


def _write_photograph(directory: Path, video: Path, is_handheld: bool, rng: np.random.Generator) -> Path:
    """Write 3 s of a random frame of `video`. If `is_handheld`, it turns and zooms, and has sensor noise."""
    images = [frame.image for frame in read_frames(video)]
    image, path = images[rng.integers(len(images))], directory / "clip.mp4"

    def render_image(index: int) -> np.ndarray:
        matrix = cv2.getRotationMatrix2D((image.shape[1] / 2, 0), 3 * np.sin(index / 7), 1 + np.sin(index / 11) / 20)
        warped = cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        return np.clip(warped + rng.integers(-5, 6, image.shape), 0, 255).astype(np.uint8)

    with open_video_writer(path, FRAME_RATE, image.shape, {"preset": "ultrafast"}, "libx264") as writer:
        frames = (render_image(index) if is_handheld else image for index in range(3 * FRAME_RATE))
        writer.write_frames(make_video_frame(frame, n, Fraction(1, FRAME_RATE)) for n, frame in enumerate(frames))
    return path


def _read_test_rows(corpus: Path) -> list[dict[str, str]]:
    with (corpus / "clips.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if row["split"] == "test"]


if __name__ == "__main__":
    run_main(main, __doc__)
