"""A costly feature computes each noisy or augmented clip once."""

import multiprocessing
import time
from itertools import islice
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from tone_language import WORDS, synthesize_speech

from speechread.arrays import create_rng
from speechread.augmentation.augmenter import AugmentationSettings, Augmenter
from speechread.corpus.utterance import Recording, Utterance
from speechread.features.front_end import FrontEnd, FrontEndSettings, UtteranceFeatures
from speechread.features.mfcc import Mfcc
from speechread.features.pixels import PixelFeature
from speechread.features.shards import hash_clip
from speechread.features.stream_cache import compute_streams, use_stream_caches
from speechread.media import audio
from speechread.media.audio import Waveform, write_wav
from speechread.plan import paths
from speechread.plan.cache_directory import remove_unused_clips
from speechread.plan.records import JobRecordStore
from speechread.tracking.patches import PatchEncoder
from speechread.tracking.track import Track

CLIPS = [Waveform(np.random.default_rng(seed).uniform(-1, 1, 800).astype(np.float32)) for seed in range(20)]


class CountingMixin:
    is_costly: ClassVar[bool] = True

    def compute_batch(self, clips):
        """Append a byte per clip to a file in the working directory, so that processes share the count."""
        for clip in clips:
            with Path("calls").open("ab") as file:
                file.write(b".")
            time.sleep(0.002)
            yield self.compute_stream(clip)


class CostlyMfcc(CountingMixin, Mfcc):
    pass


class CostlyPixels(CountingMixin, PixelFeature):
    pass


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def count_calls():
    return Path("calls").stat().st_size


def compute_cached(clips=CLIPS, feature=None):
    with use_stream_caches(["costly=cache"], Path("output")):
        return [stream.values for stream in compute_streams("costly", feature or CostlyMfcc(), clips)]


def test_only_damaged_entries_are_computed_again():
    expected = [Mfcc().compute_stream(clip).values for clip in CLIPS]
    np.testing.assert_array_equal(compute_cached(), expected)
    truncated, altered, *_ = Path("cache").glob("*.npz")
    truncated.write_bytes(truncated.read_bytes()[:-40])
    content = bytearray(altered.read_bytes())
    content[250] ^= 1
    altered.write_bytes(content)
    np.testing.assert_array_equal(compute_cached(), expected)
    assert count_calls() == len(CLIPS) + 2


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_concurrent_jobs_compute_each_clip_once():
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=compute_cached, args=[clips]) for clips in (CLIPS, CLIPS, CLIPS[::-1])]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 3
    assert count_calls() == len(CLIPS)


def test_values_that_are_exact_in_float16_are_stored_so(monkeypatch):
    stream = Mfcc().compute_stream(CLIPS[0])
    rounded = stream.with_values(stream.values.astype(np.float16))
    monkeypatch.setattr(CostlyMfcc, "compute_stream", lambda *_: rounded)
    for _ in range(2):
        np.testing.assert_array_equal(compute_cached(CLIPS[:1])[0], rounded.values, strict=True)
    with np.load(next(Path("cache").glob("*.npz"))) as arrays:
        assert arrays["values"].dtype == np.float16


def test_entries_that_no_current_output_uses_are_removed(tmp_path):
    for directory, output, clips in [("a", "current", CLIPS[:2]), ("a", "stale", CLIPS[1:5]), ("b", "stale", CLIPS)]:
        with use_stream_caches([f"costly={paths.STREAM_CACHES}/{directory}"], Path("folds", output)):
            list(compute_streams("costly", CostlyMfcc(), clips))
    remove_unused_clips(tmp_path, JobRecordStore(tmp_path, None), None, ["folds/current"])
    assert [path.name for path in Path(paths.STREAM_CACHES).iterdir()] == ["a"]
    assert {path.stem for path in tmp_path.rglob("*.npz")} == set(map(hash_clip, CLIPS[:2]))


def create_track(rng):
    encoder, center = PatchEncoder(), np.array([50.0, 50.0])
    for _ in range(3):
        encoder.add_frame(rng.integers(0, 255, (100, 100, 3), np.uint8), center, 80)
    pose = np.tile(center, (3, 1)), np.zeros(3), np.full(3, 80.0)
    return Track(np.arange(3) / 25, np.ones(3, bool), *pose, encoder.build_patches())


@pytest.mark.parametrize("feature", [CostlyMfcc(), CostlyPixels()], ids=["audio", "video"])
def test_augmented_copies_are_limited_and_shared(tmp_path, feature):
    rng, samples, tracks = np.random.default_rng(0), [], {}
    for name in ("ann-1", "ann-2", "bob-1", "bob-2"):
        waveform, _ = synthesize_speech([WORDS[:1]], [0.1, 0.1], rng)
        write_wav(path := tmp_path / f"{name}.wav", waveform)
        utterance = Utterance(name, name[:3], Recording(name, path, None), 0, waveform.end, tuple(WORDS[:1]))
        samples.append(UtteranceFeatures(utterance, {}))
        tracks[name] = create_track(rng)
    front_ends = {"costly": FrontEnd(FrontEndSettings(name="costly", feature=feature))}

    def count_distinct_copies(fold):
        utterances, settings = [sample.utterance for sample in fold], AugmentationSettings(stored_copies=2)
        augmenter = Augmenter(settings, utterances, front_ends, create_rng(0), {"costly": tracks})
        with use_stream_caches(["costly=cache"], Path("output")):
            copies = islice(augmenter.iter_augmented_utterances(fold), 60)
            return len({streams["costly"].values.tobytes() for _, streams, _ in copies})

    assert count_distinct_copies(samples) == count_distinct_copies(samples) == count_calls() == 8
    if feature.modality == "video":  # noisy audio has the babble of its own fold's training set
        assert count_distinct_copies(samples[1:]) == 6 and count_calls() == 8


def test_consecutive_copies_are_distinct_and_read_their_audio_once(tmp_path, monkeypatch):
    rng, samples, read_ids = np.random.default_rng(0), [], []
    for name in ("ann-1", "ann-2", "bob-1", "bob-2"):
        waveform, _ = synthesize_speech([WORDS[:1]], [0.1, 0.1], rng)
        write_wav(path := tmp_path / f"{name}.wav", waveform)
        samples.append(
            UtteranceFeatures(Utterance(name, name[:3], Recording(name, path, None), 0, waveform.end, ()), {})
        )
    read_audio = audio.read_utterance_audio
    monkeypatch.setattr(audio, "read_utterance_audio", lambda u: read_ids.append(u.id) or read_audio(u))
    front_ends = {"mfcc": FrontEnd(FrontEndSettings(name="mfcc", feature=Mfcc()))}
    augmenter = Augmenter(AugmentationSettings(noisy_share=0), [s.utterance for s in samples], front_ends, rng)
    copies = list(islice(augmenter.iter_augmented_utterances(samples, copy_count=3), 12))
    assert sorted(read_ids) == [sample.utterance.id for sample in samples]
    assert sorted(index for index, _, _ in copies) == sorted([0, 1, 2, 3] * 3)
    assert len({streams["mfcc"].values.tobytes() for _, streams, _ in copies}) == 12
