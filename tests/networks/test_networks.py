"""The networks, on frames drawn from a known HMM."""

import numpy as np
import pytest
from known_hmm import TOPOLOGY, make_known_hmm, sample_examples
from scipy.special import log_softmax

from speechread.augmentation.pose_perturbation import PosePerturbation
from speechread.features.dct import DctFeature, compute_dct_coefficients
from speechread.networks.network import TrainingExample
from speechread.networks.perceptron import PerceptronSettings, compute_activations, compute_gradients

PERCEPTRON = PerceptronSettings(context=1, spacing=1, hidden=(32, 32), learning_rate=0.02)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=shape) for shape in ((6, 7), (8, 4), (5, 3))]
    inputs, states = rng.normal(size=(9, 5)), rng.integers(3, size=9)
    targets = 0.9 * np.eye(3)[states] + 0.1 / 3

    def compute_loss():
        return -(targets * log_softmax(compute_activations(layers, inputs)[-1], axis=1)).sum()

    for layer, gradient in zip(layers, compute_gradients(layers, inputs, states, 0.1, None), strict=True):
        for index in np.ndindex(layer.shape):
            initial_loss = compute_loss()
            layer[index] += 1e-7
            assert (compute_loss() - initial_loss) / 1e-7 == pytest.approx(gradient[index], abs=1e-3)
            layer[index] -= 1e-7


def test_perceptron_classifies_states_and_training_is_deterministic():
    utterances, alignments, _ = sample_examples(make_known_hmm(), 900)

    def train_network():
        pairs = enumerate(zip(utterances[20:], alignments[20:], strict=True), start=1)
        training_examples = (
            TrainingExample(u.frames / 4, states, np.ones(len(states)), n / 880) for n, (u, states) in pairs
        )
        return PERCEPTRON.train_network(training_examples, TOPOLOGY.state_count, np.random.default_rng(0))

    parameters, repeated_parameters = train_network(), train_network()
    assert all(np.array_equal(parameters[name], repeated_parameters[name]) for name in parameters)
    compute_logits = PERCEPTRON.load_network(parameters)
    predicted_states = np.concatenate(
        [compute_logits(utterance.frames / 4).argmax(axis=1) for utterance in utterances[:20]]
    )
    assert (predicted_states == np.concatenate(alignments[:20])).mean() > 0.9


def test_zero_strength_pose_perturbation_is_identity_except_for_mirroring():
    rng = np.random.default_rng(0)
    images = rng.uniform(0, 255, (3, 6, 8, 3)).astype(np.float32)
    np.testing.assert_allclose(
        PosePerturbation.sample_perturbation(0, False, rng).warp_images(images), images, atol=1e-3
    )
    np.testing.assert_allclose(
        PosePerturbation.sample_perturbation(0, True, rng).warp_images(images), images[:, :, ::-1], atol=1e-3
    )


def test_warping_dct_coefficients_matches_warping_images():
    images = np.random.default_rng(0).uniform(0, 255, (3, 16, 16)).astype(np.float32)
    warped = DctFeature().warp_values(compute_dct_coefficients(images, 6), lambda batch: batch[:, :, ::-1])
    np.testing.assert_allclose(warped, compute_dct_coefficients(images[:, :, ::-1], 6), atol=1e-2)
