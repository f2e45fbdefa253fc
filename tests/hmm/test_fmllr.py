"""fMLLR and MLLT, against Kaldi's programs and planted transforms."""

from dataclasses import replace

import numpy as np
import pytest

from speechread.corpus.grammar import LoopGrammar
from speechread.export.kaldi import write_kaldi_model
from speechread.features import mllt
from speechread.features.store import write_streams
from speechread.features.stream import Stream
from speechread.features.transforms import MlltTransform
from speechread.hmm.decoding_graph import build_decoding_graph
from speechread.hmm.fmllr import FmllrEstimator, accumulate_fmllr_statistics, apply_fmllr, estimate_fmllr
from speechread.hmm.gaussians import DiagGmmSet
from speechread.hmm.model import Hmm
from speechread.hmm.topology import Topology

TOPOLOGY, DIMENSION = Topology({"sil": 1, "word": 11}, ("sil",), {"word": (("word",),)}), 4
DISTORTION = np.eye(DIMENSION, DIMENSION + 1) + np.random.default_rng(1).normal(0, 0.15, (DIMENSION, DIMENSION + 1))


def create_hmm(component_count):
    rng, shape = np.random.default_rng(0), (12, component_count, DIMENSION)
    gmms = DiagGmmSet(rng.dirichlet([9] * component_count, 12), rng.normal(0, 3, shape), rng.uniform(0.2, 2, shape))
    return Hmm(TOPOLOGY, np.full(12, 0.5), gmms)


def sample_distorted_frames(gmms, frame_count):
    rng = np.random.default_rng(2)
    pdf_ids = rng.integers(0, 12, frame_count)
    components = (rng.random((frame_count, 1)) > gmms.weights.cumsum(axis=1)[pdf_ids]).sum(axis=1)
    frames = rng.normal(gmms.means[pdf_ids, components], np.sqrt(gmms.variances[pdf_ids, components]))
    return apply_fmllr(DISTORTION, frames.astype(np.float32)), pdf_ids


def write_kaldi_inputs(directory, hmm, frames, pdf_ids):
    graph = build_decoding_graph(TOPOLOGY, LoopGrammar().build_acceptor(["word"]).backoff_acceptor)
    write_kaldi_model(directory, hmm, graph, 0.0)
    stream = Stream(frames, np.arange(len(frames)) / 100, np.ones(len(frames), bool))
    write_streams(directory / "feats", [("u", stream)])
    (directory / "post").write_text("u " + " ".join(f"[ {2 * pdf_id + 1} 1 ]" for pdf_id in pdf_ids) + "\n")
    return "final.mdl", "ark:feats/feats.ark", "ark:post"


def parse_kaldi_matrix(text):
    return np.loadtxt(text.split("[")[1].split("]")[0].splitlines())


def test_fmllr_matches_kaldi(kaldi, tmp_path):
    hmm = create_hmm(3)
    frames, pdf_ids = sample_distorted_frames(hmm.gmms, 1500)
    inputs = write_kaldi_inputs(tmp_path, hmm, frames, pdf_ids)
    expected = parse_kaldi_matrix(kaldi("gmm-est-fmllr", *inputs, "ark,t:-", cwd=tmp_path))
    blocks = [(frames[:700], pdf_ids[:700]), (frames[:9], np.full(9, -1)), (frames[700:], pdf_ids[700:])]
    assert np.abs(expected - np.eye(DIMENSION, DIMENSION + 1)).max() > 0.1
    np.testing.assert_allclose(estimate_fmllr(accumulate_fmllr_statistics(hmm.gmms, blocks)), expected, atol=1e-3)


def test_iterated_fmllr_inverts_a_distortion_and_skips_silence_and_invalid_frames():
    hmm = create_hmm(3)
    frames, states = sample_distorted_frames(hmm.gmms, 20_000)
    valid = np.arange(len(states)) % 7 > 0
    frames[~valid | (states == 0)] = 1000
    estimator, transform = FmllrEstimator(hmm, prior_frames=1), None
    for _ in range(8):
        transform = estimator.estimate_transform([(frames, valid, states)], transform)
    composed = transform @ np.vstack([DISTORTION, np.eye(DIMENSION + 1)[-1]])
    np.testing.assert_allclose(composed, np.eye(DIMENSION, DIMENSION + 1), atol=0.04)


@pytest.mark.parametrize(("frame_count", "tolerance"), [(0, 1e-9), (2, 0.05)])
def test_prior_keeps_the_transform_of_few_frames_near_the_identity(frame_count, tolerance):
    hmm = create_hmm(3)
    frames, states = sample_distorted_frames(hmm.gmms, frame_count)
    transform = FmllrEstimator(hmm, 200).estimate_transform([(frames, np.ones(frame_count, bool), states)])
    np.testing.assert_allclose(transform, np.eye(DIMENSION, DIMENSION + 1), atol=tolerance)


def test_mllt_update_matches_kaldi(kaldi, tmp_path):
    frames, pdf_ids = sample_distorted_frames(create_hmm(1).gmms, 3000)
    means, variances = (np.array([[f(frames[pdf_ids == n], axis=0)] for n in range(12)]) for f in (np.mean, np.var))
    hmm = replace(create_hmm(1), gmms=DiagGmmSet(np.ones((12, 1)), means, variances))
    kaldi("gmm-acc-mllt", "--rand-prune=0", *write_kaldi_inputs(tmp_path, hmm, frames, pdf_ids), "acc", cwd=tmp_path)
    expected = parse_kaldi_matrix(kaldi("est-mllt", "--binary=false", "-", "acc", cwd=tmp_path))
    counts, covariances = mllt.accumulate_class_covariances([(frames, pdf_ids)])
    assert np.abs(expected - np.eye(DIMENSION)).max() > 0.1
    np.testing.assert_allclose(mllt.estimate_mllt(counts, covariances, iteration_count=1), expected, atol=0.01)


def test_mllt_decorrelates_every_class_despite_a_constant_dimension():
    frames, pdf_ids = sample_distorted_frames(create_hmm(1).gmms, 60_000)
    padded = np.pad(frames, ((0, 0), (0, 1)))
    transformed = padded @ MlltTransform().fit_parameters([(padded, pdf_ids)])["matrix"]

    def find_max_correlation(values):
        return max(np.abs(np.corrcoef(values[pdf_ids == n].T) - np.eye(DIMENSION)).max() for n in range(12))

    assert find_max_correlation(transformed[:, :DIMENSION]) < 0.06 < 0.3 < find_max_correlation(frames)
