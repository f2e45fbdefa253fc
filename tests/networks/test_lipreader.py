"""The lipreading network, on generated images whose shape shows the state."""

import importlib.util

import numpy as np
import pytest
from conftest import skip_or_fail
from scipy.special import log_softmax

from speechread.networks.lipreader.architecture import Architecture, encode_images
from speechread.networks.lipreader.batches import LABELS_PER_FRAME, LipClip, Targets, build_batch
from speechread.networks.lipreader.inference import Lipreader
from speechread.networks.lipreader.settings import LipreaderTraining

ARCHITECTURE = Architecture(size=16, stages=((6, 0), (12, 1)), hidden=24, layers=2)
TARGETS = Targets(pdf_units=np.arange(3), pdf_weights=np.ones(3), phone_count=3)


@pytest.fixture
def torch():
    if not importlib.util.find_spec("torch"):
        skip_or_fail("PyTorch is not installed: SPEECHREAD_EXTRAS=net . ./path.sh")
    return importlib.import_module("torch")


def generate_clips(count, seed=0):
    """A dark ellipse is small in state 0, wide in state 1 and tall in state 2."""
    rng, (y, x), clips = np.random.default_rng(seed), np.indices((20, 20)) - 9.5, []
    shapes = np.array([np.hypot(x / width, y / height) > 1 for width, height in ((2, 2), (6, 2), (2, 6))])
    for _ in range(count):
        states = rng.permutation(np.arange(6) % 3).repeat(4)
        labels = states.repeat(LABELS_PER_FRAME)
        images = (50 + 120 * shapes[states] + rng.integers(20, size=(len(states), 20, 20))).astype(np.uint8)
        clips.append(LipClip(images, labels, labels, labels, labels[:, None] - 1.0))
    return clips


def create_trainer(step_count, initial_parameters=None):
    from speechread.networks.lipreader.training_torch import LipreaderTrainer

    settings = LipreaderTraining(epochs=0.01, least_steps=step_count, batch=4, window=16, learning_rate=0.02, threads=1)
    return LipreaderTrainer(ARCHITECTURE, settings, generate_clips(12), TARGETS, 0, initial_parameters or {})


def measure_accuracy(parameters):
    lipreader, clips = Lipreader(ARCHITECTURE, parameters), generate_clips(5, seed=1)
    return np.mean([lipreader.compute_logits(clip.images, 3).argmax(axis=1) == clip.states[::2] for clip in clips])


def test_trained_network_classifies_states_and_initializes_another(torch):
    parameters = create_trainer(150).train_parameters(None, lambda *_: None)
    assert measure_accuracy(parameters) > 0.85
    assert measure_accuracy(create_trainer(1).train_parameters(None, lambda *_: None)) < 0.7
    assert measure_accuracy(create_trainer(1, parameters).train_parameters(None, lambda *_: None)) > 0.8


def test_resumed_training_gives_the_same_parameters(torch, tmp_path, monkeypatch):
    monkeypatch.setattr("speechread.networks.lipreader.training_torch.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # a GPU's sums have no fixed order

    def interrupt_training(step, loss):
        if step == 5:
            raise KeyboardInterrupt

    expected, steps = create_trainer(9).train_parameters(None, lambda *_: None), []
    with pytest.raises(KeyboardInterrupt):
        create_trainer(9).train_parameters(tmp_path / "state.pt", interrupt_training)
    resumed = create_trainer(9).train_parameters(tmp_path / "state.pt", lambda step, _: steps.append(step))
    assert steps == [6, 7, 8, 9]
    assert all(np.array_equal(resumed[name], expected[name]) for name in expected)


def test_numpy_operations_match_pytorch_and_long_clips_match_their_chunks(torch):
    from speechread.networks.lipreader.operations_torch import TorchOperations

    parameters = create_trainer(5).train_parameters(None, lambda *_: None)
    images = generate_clips(1)[0].images[:, 2:-2, 2:-2]
    operations = TorchOperations(torch.device("cpu"), parameters)
    expected = encode_images(operations, ARCHITECTURE, torch.tensor(images[None] / 255).float())
    lipreader = Lipreader(ARCHITECTURE, parameters)
    for actual, tensor in zip(lipreader.compute_embeddings(images), expected, strict=True):
        np.testing.assert_allclose(actual, tensor[0].detach(), atol=1e-4)
    # With a period of 24 frames, every chunk of 96 frames and its context have the same mean image.
    late = lipreader.compute_embeddings(np.tile(images, (16, 1, 1)))[1]
    assert len(late) == 384
    np.testing.assert_allclose(late[96:192], late[192:288], atol=1e-4)
    np.testing.assert_allclose(late[168:192], late[120:144], atol=1e-4)


def test_batch_labels_follow_the_images_through_speed_changes_and_shuffling():
    settings = LipreaderTraining(window=40, shuffled_share=0.5, degraded_share=0)
    clips, rng = [], np.random.default_rng(0)
    for frame_count in (1, 9, 60, 200):
        labels = np.arange(frame_count * LABELS_PER_FRAME)
        images = np.arange(frame_count, dtype=np.uint8)[:, None, None]  # each image's pixel is its frame index
        clips += 10 * [LipClip(images, labels, labels // 30)]
    batch = build_batch(clips, settings, rng)
    np.testing.assert_allclose(batch["interpolation"].sum(axis=2), 1, atol=1e-5)
    shown_frames = (batch["interpolation"] @ batch["images"][..., 0])[..., 0]
    is_masked = (batch["interpolation"] > 0).sum(axis=2) > 2
    assert is_masked.mean() < 0.1
    assert np.abs(shown_frames - batch["states"][:, ::2] / LABELS_PER_FRAME)[~is_masked].max() < 1


def test_unit_loss_matches_reference_segment_cross_entropy(torch):
    from speechread.networks.lipreader.losses_torch import compute_unit_loss

    logits, pdf_units = np.random.default_rng(0).normal(size=(2, 7, 5)).astype(np.float32), np.array([0, 1, 1, 2, 2])
    states = np.array([[0, 0, 0, 1, 2, 2, 3], [3, 3, 4, 4, 0, 0, 0]])  # silence and the one-frame segment are ignored
    segments = np.array([[0, 0, 0, 1, 1, 1, 2], [0, 0, 0, 0, 1, 1, 1]])
    log_posteriors = np.log(np.exp(log_softmax(logits, axis=2)) @ np.eye(3)[pdf_units])
    expected = -log_softmax([log_posteriors[0, 3:6].mean(axis=0), log_posteriors[1, :4].mean(axis=0)], axis=1)
    tensors = map(torch.from_numpy, (logits, states, segments, np.eye(3, dtype=np.float32)[pdf_units]))
    assert compute_unit_loss(*tensors, smoothing=0).item() == pytest.approx(expected[[0, 1], [1, 2]].mean(), abs=1e-5)


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_orthogonalized_matrix_is_near_the_polar_factor(torch, shape):
    from speechread.networks.lipreader.muon_torch import orthogonalize_matrices

    matrix = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    rotated = left.T @ orthogonalize_matrices(torch.from_numpy(matrix[None]))[0].numpy() @ right.T
    np.testing.assert_allclose(rotated, np.diag(np.diag(rotated)), atol=1e-4)
    np.testing.assert_allclose(np.diag(rotated), 1, atol=0.35)
