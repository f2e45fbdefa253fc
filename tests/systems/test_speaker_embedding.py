"""Speaker embeddings and their threshold, on speakers drawn from a known distribution."""

import numpy as np
import pytest

from speechread.corpus.utterance import Recording, Utterance
from speechread.features.front_end import FrontEnd, FrontEndSettings, UtteranceFeatures
from speechread.features.stream import Stream
from speechread.hmm.supervectors import BackgroundModel
from speechread.systems.channel_mismatch import MismatchDetector
from speechread.systems.speaker_embedding import EmbeddingSettings, train_embedder
from speechread.systems.system import TrainingData
from speechread.systems.verifier_calibration import EmbeddedUtterances, calibrate_scores

DIMENSION, UTTERANCE_COUNT = 24, 20
SESSION_DEVIATIONS = np.where(np.arange(DIMENSION) < 3, 4, 0.4)  # three dimensions vary more than speakers do


def draw_samples(prefix, speaker_count, rng, offset=0):
    samples = []
    for speaker in (f"{prefix}{index:02}" for index in range(speaker_count)):
        mean = rng.normal(size=DIMENSION) + offset
        for index in range(UTTERANCE_COUNT):
            frames = rng.normal(rng.normal(mean, SESSION_DEVIATIONS), 3, (100, DIMENSION)).astype(np.float32)
            utterance = Utterance(f"{speaker}-{index}", speaker, Recording("r", None, None), 0, 1, ())
            samples.append(
                UtteranceFeatures(utterance, {"x": Stream(frames, np.arange(100) / 100, np.ones(100, bool))})
            )
    return samples


def measure_error_rates(train_count, dev_count, test_offset=0):
    """Return the false reject and false accept fractions of 20 new speakers."""
    rng = np.random.default_rng(0)
    train, dev = draw_samples("train", train_count, rng), draw_samples("dev", dev_count, rng)
    front_ends = {"x": FrontEnd(FrontEndSettings(name="x", feature={"kind": "mfcc"}))}
    embedder, _, _ = train_embedder(EmbeddingSettings(feature="x"), TrainingData(train, [], front_ends, None))

    def embed_samples(samples):
        embeddings = np.array([embedder.compute_embedding(sample.streams) for sample in samples])
        return EmbeddedUtterances([sample.utterance for sample in samples], embeddings)

    partitions = embed_samples(train), embed_samples(dev)
    threshold = calibrate_scores(embedder, *partitions, 5).threshold
    detector = MismatchDetector.from_speakers(embedder, *partitions, 5)
    test = embed_samples(draw_samples("test", 20, rng, test_offset)).embeddings.reshape(20, UTTERANCE_COUNT, -1)
    similarities = embedder.compare_embeddings(test[:, :5].mean(axis=1), test[:, 5:].reshape(-1, DIMENSION))
    similarities -= [[detector.compute_offset(embedder, embeddings[:5], threshold)] for embeddings in test]
    is_target = np.eye(20, dtype=bool).repeat(UTTERANCE_COUNT - 5, axis=1)
    return np.mean(similarities[is_target] < threshold), np.mean(similarities[~is_target] >= threshold)


@pytest.mark.parametrize(("train_count", "dev_count", "limit"), [(20, 6, 0.04), (3, 1, 0.12)])
def test_threshold_of_development_speakers_holds_for_new_ones(train_count, dev_count, limit):
    assert max(measure_error_rates(train_count, dev_count)) < limit


def test_channel_offset_that_all_new_speakers_share_accepts_few_impostors():
    false_rejects, false_accepts = measure_error_rates(20, 6, test_offset=5)  # their cosines are above 0.9
    assert false_accepts < 0.01 and false_rejects < 0.1


def test_background_model_recovers_a_mixture():
    rng, means = np.random.default_rng(0), np.array([[-9, -9], [-3, -3], [3, 3], [9, 9]])
    model = BackgroundModel.from_frames(rng.normal(means.repeat(1000, axis=0)).astype(np.float32), 4)
    assert np.sort(model.means, axis=0) == pytest.approx(means, abs=0.2)
    assert model.weights == pytest.approx([0.25] * 4, abs=0.02)
