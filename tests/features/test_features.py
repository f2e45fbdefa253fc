"""Features, transforms and their storage, against Kaldi, SciPy and the paper's equations."""

import resource

import kaldi_native_fbank
import numpy as np
import pytest
import scipy.fft
import scipy.linalg
from media_files import find_grid_clip

from speechread.errors import SpeechreadError
from speechread.features.dct import compute_dct_coefficients
from speechread.features.filterbank import Filterbank
from speechread.features.mfcc import Mfcc
from speechread.features.store import read_streams, write_streams
from speechread.features.stream import Stream
from speechread.features.transforms import (
    DeltaTransform,
    DifferenceTransform,
    LdaTransform,
    NormalizeTransform,
    PcaTransform,
    SpliceTransform,
)
from speechread.media.audio import FULL_SCALE, SAMPLE_RATE, Waveform, decode_audio, quantize_waveform, write_wav
from speechread.plan.recipe import load_recipe

MFCC_SETTINGS = [Mfcc(), Mfcc(window="hamming", coefficients=16), Mfcc(first="c0", mel_bins=26, high_hertz=3800)]


def make_stream(values, times=None, valid=None):
    values = np.array(values, np.float32)
    times = np.arange(len(values)) / 100 if times is None else np.array(times, float)
    return Stream(values, times, np.ones(len(values), bool) if valid is None else np.array(valid, bool))


def make_random_stream(frame_count, dimension=3):
    return make_stream(np.random.default_rng(frame_count).normal(size=(frame_count, dimension)))


def parse_text_archive(archive):
    """Parse a Kaldi text `archive`, independently of the code under test."""
    entries = (entry.split("[") for entry in archive.split("]")[:-1])
    return {key.strip(): np.array([row.split() for row in rows.strip().splitlines()], float) for key, rows in entries}


@pytest.fixture(scope="module")
def waveforms(real_data):
    clips = [find_grid_clip(real_data, "s2", "bbaf1n"), find_grid_clip(real_data, "s4", "bbaf2a")]
    return [quantize_waveform(decode_audio(clip)) for clip in [*clips, min((real_data / "fsdd").rglob("*.wav"))]]


@pytest.mark.parametrize("mfcc", MFCC_SETTINGS)
def test_mfcc_matches_compute_mfcc_feats(kaldi, waveforms, tmp_path, mfcc):
    options = {
        "dither": 0,
        "window-type": mfcc.window,
        "num-ceps": mfcc.coefficients,
        "num-mel-bins": mfcc.mel_bins,
        "high-freq": mfcc.high_hertz,
        "use-energy": str(mfcc.first == "energy").lower(),
    }
    (tmp_path / "wav.scp").write_text("clip clip.wav\n")
    # The 8 kHz clip is skipped: in its empty upper bands, Kaldi's rounding error is 0.02.
    for waveform in waveforms[:2]:
        write_wav(tmp_path / "clip.wav", waveform)
        flags = (f"--{name}={value}" for name, value in options.items())
        expected = parse_text_archive(kaldi("compute-mfcc-feats", *flags, "scp:wav.scp", "ark,t:-", cwd=tmp_path))[
            "clip"
        ]
        np.testing.assert_allclose(mfcc.compute_stream(waveform).values, expected, rtol=0, atol=0.005)


@pytest.mark.parametrize("mfcc", MFCC_SETTINGS)
def test_mfcc_matches_kaldi_native_fbank(waveforms, mfcc):
    options = kaldi_native_fbank.MfccOptions()
    options.frame_opts.dither, options.frame_opts.window_type = 0, mfcc.window
    options.mel_opts.num_bins, options.mel_opts.high_freq = mfcc.mel_bins, mfcc.high_hertz
    options.num_ceps, options.use_energy = mfcc.coefficients, mfcc.first == "energy"
    for waveform in waveforms:
        online = kaldi_native_fbank.OnlineMfcc(options)
        online.accept_waveform(SAMPLE_RATE, (waveform.samples * FULL_SCALE).tolist())
        online.input_finished()
        expected = [online.get_frame(index) for index in range(online.num_frames_ready)]
        np.testing.assert_allclose(mfcc.compute_stream(waveform).values, expected, rtol=0, atol=0.005)


def test_frame_time_is_window_center_and_digital_silence_is_invalid():
    samples = np.zeros(SAMPLE_RATE, np.float32)
    samples[8200] = 0.5
    stream = Filterbank().compute_stream(Waveform(samples, start=2.0))
    assert stream.times[stream.values.sum(axis=1).argmax()] == pytest.approx(2 + 8200 / SAMPLE_RATE)
    assert stream.times[stream.valid] == pytest.approx([2.5025, 2.5125, 2.5225])
    assert np.isfinite(stream.values).all()


@pytest.mark.parametrize(("sample_count", "frame_count"), [(0, 0), (399, 0), (400, 1), (560, 2)])
def test_audio_shorter_than_window_has_no_frames(sample_count, frame_count):
    stream = Mfcc(first="normalised_energy").compute_stream(Waveform(np.ones(sample_count, np.float32)))
    assert stream.values.shape == (frame_count, 13)


def test_normalized_energy_is_invariant_to_gain(waveforms):
    mfcc = Mfcc(first="normalised_energy")
    loud, quiet = (
        mfcc.compute_stream(Waveform(waveforms[0].samples * np.float32(gain))).values for gain in (1, 1 / 64)
    )
    assert loud[:, 0].max() == 1
    np.testing.assert_allclose(quiet, loud, atol=0.005)


@pytest.mark.parametrize(
    ("transform", "command"),
    [
        (DeltaTransform(), "add-deltas"),
        (DeltaTransform(order=3, window=1), "add-deltas --delta-order=3 --delta-window=1"),
        (SpliceTransform(context=4, seconds=0.01), "splice-feats --left-context=4 --right-context=4"),
    ],
)
def test_deltas_and_splicing_match_kaldi(kaldi, tmp_path, transform, command):
    streams = {f"u{frames}": make_random_stream(frames) for frames in (1, 3, 40)}
    write_streams(tmp_path / "shard", streams.items())
    expected = parse_text_archive(kaldi(*command.split(), "ark:shard/feats.ark", "ark,t:-", cwd=tmp_path))
    for key, stream in streams.items():
        np.testing.assert_allclose(transform.transform_stream(stream, 100, {}), expected[key], atol=1e-5)


def test_difference_uses_configured_lag_and_normalization_ignores_invalid_frames():
    ramp = make_stream(np.arange(6)[:, None] * [1, 10])
    differences = DifferenceTransform(seconds=0.02, static=1).transform_stream(ramp, 100, {})
    assert differences[[0, 1, 5]].tolist() == [[0, 0, 0], [1, 1, 10], [5, 2, 20]]
    stream = make_stream([[1], [999], [5]], valid=[1, 0, 1])
    assert NormalizeTransform(scale="each").transform_stream(stream, 100, {})[[0, 2], 0] == pytest.approx([-1, 1])


def test_dct_matches_scipy():
    images = np.random.default_rng(0).uniform(0, 255, (3, 16, 16)).astype(np.float32)
    expected = scipy.fft.dctn(images.astype(float), axes=(1, 2), norm="ortho")
    order = sorted(np.ndindex(6, 6), key=sum)[1:]
    np.testing.assert_allclose(
        compute_dct_coefficients(images, 6), np.array([expected[:, *index] for index in order]).T, atol=1e-2
    )


@pytest.mark.parametrize("system, is_invariant", [("lips_gmm", True), ("profile_lips", False)])
def test_only_frontal_lip_features_are_invariant_to_mirroring(system, is_invariant):
    define = load_recipe({"recipe": "grid"}).define
    (feature,) = (define.features[name] for name in define.systems[system].feature_names)
    images = np.random.default_rng(0).uniform(0, 255, (3, feature.size, feature.size)).astype(np.float32)
    original, mirrored = (
        compute_dct_coefficients(x, feature.block, feature.symmetric) for x in (images, images[:, :, ::-1])
    )
    assert np.allclose(original, mirrored, atol=1e-2) == is_invariant
    np.testing.assert_allclose(feature.warp_values(original, lambda x: x[:, :, ::-1]), mirrored, atol=1e-2)


@pytest.fixture(scope="module")
def labeled_frames():
    rng = np.random.default_rng(0)
    labels = np.sort(rng.choice([0, 1, 2, 4, 7], 900, p=[0.4, 0.1, 0.2, 0.2, 0.1]))
    frames = (rng.normal(size=(900, 6)) + rng.normal(size=(8, 6))[labels]) @ rng.normal(size=(6, 6)) + 500
    return frames.astype(np.float32), labels


def assert_projection_matches(axes, transform, frames, labels):
    parameters = transform.fit_parameters(
        (frames[chunk], labels[chunk]) for chunk in (np.s_[:0], np.s_[:100], np.s_[100:])
    )
    actual = transform.transform_stream(make_stream(frames), 100, parameters)
    expected = (frames - frames.mean(axis=0, dtype=float)) @ axes
    np.testing.assert_allclose(actual * np.sign((actual * expected).sum(axis=0)), expected, atol=0.005)


def test_pca_matches_scipy(labeled_frames):
    axes = scipy.linalg.eigh(np.cov(labeled_frames[0].T))[1]
    assert_projection_matches(axes[:, :-4:-1], PcaTransform(dimensions=3), *labeled_frames)


def test_lda_matches_scipy(labeled_frames):
    frames, labels = labeled_frames
    means = np.array([frames[labels == label].mean(axis=0, dtype=float) for label in labels])
    axes = scipy.linalg.eigh(np.cov(means.T, bias=True), np.cov((frames - means).T, bias=True))[1]
    assert_projection_matches(axes[:, :-4:-1], LdaTransform(dimensions=3, ridge=1e-9), *labeled_frames)


def test_lda_is_unaffected_by_constant_dimension(labeled_frames):
    frames = np.column_stack([labeled_frames[0], np.full(900, 7, np.float32)])
    lda = LdaTransform(dimensions=3)
    with_constant = lda.transform_stream(make_stream(frames), 100, lda.fit_parameters([(frames, labeled_frames[1])]))
    without_constant = lda.transform_stream(make_stream(labeled_frames[0]), 100, lda.fit_parameters([labeled_frames]))
    np.testing.assert_allclose(with_constant, without_constant, atol=0.005)


def test_resampling_is_linear_in_time():
    rng = np.random.default_rng(0)
    stream = make_stream(rng.normal(size=(30, 2)), np.cumsum(rng.uniform(0.02, 0.06, 30)))
    original_values, query_times = stream.values.copy(), np.arange(0, stream.times[-1] + 0.05, 0.01)
    resampled = stream.resample(query_times)
    expected = [np.interp(query_times, stream.times, column) for column in stream.values.T]
    np.testing.assert_allclose(resampled.values.T, expected, atol=1e-5)
    assert resampled.valid.all()
    assert np.array_equal(stream.values, original_values)
    assert np.array_equal(stream.resample(stream.times).values, original_values)


def test_resampling_skips_invalid_frames_and_preserves_gaps():
    stream = make_stream([[0], [1], [999], [3], [4], [5]], [0, 0.04, 0.08, 0.12, 0.16, 2], [1, 1, 0, 1, 1, 1])
    resampled = stream.resample(np.array([-0.5, 0.05, 0.08, 0.11, 1, 2.05, 2.5]))
    assert resampled.values[1:4, 0] == pytest.approx([1.25, 2, 2.75])
    assert resampled.valid.tolist() == [False, True, False, True, False, True, False]
    for invalid_stream in (make_stream([[1, 2]], valid=[0]), make_stream(np.zeros((0, 2)))):
        assert invalid_stream.resample(np.arange(3.0)).values.shape == (3, 2)
        assert not invalid_stream.resample(np.arange(3.0)).valid.any()


@pytest.mark.parametrize("rate", [15, 25, 30000 / 1001, 60])
def test_resampling_is_independent_of_input_frame_rate(rate):
    times = 600 + np.arange(round(2 * rate) + 1) / rate
    resampled = make_stream(np.sin(2 * np.pi * times)[:, None], times).resample_to_rate(100)
    assert resampled.times == pytest.approx(600 + np.arange(201) / 100, abs=1e-9)
    assert resampled.values[:, 0] == pytest.approx(np.sin(2 * np.pi * resampled.times), abs=0.025)


@pytest.fixture
def shard(tmp_path):
    streams = {
        "s2-b": make_stream([[1, 2], [3, 4], [5, 6]], [3600.001, 3600.002, 3600.5], [1, 0, 1]),
        "s1-empty": make_stream(np.zeros((0, 2))),
        "zoë-a": make_random_stream(20, 2),
    }
    write_streams(tmp_path / "a b's $x", streams.items())
    return tmp_path / "a b's $x", streams


def test_streams_round_trip_through_archive(shard):
    directory, streams = shard
    loaded = read_streams([directory], streams)
    assert loaded.keys() == streams.keys()
    for key, stream in streams.items():
        for field in ("values", "times", "valid"):
            assert getattr(loaded[key], field).tolist() == getattr(stream, field).tolist()
    assert list(read_streams([directory], {"s2-b", "absent"})) == ["s2-b"]


@pytest.mark.parametrize("table", ["ark:feats.ark", "scp:feats.scp"])
def test_kaldi_reads_ark_and_scp(kaldi, shard, table):
    directory, streams = shard
    copied = parse_text_archive(kaldi("copy-feats", table, "ark,t:-", cwd=directory))
    assert copied.keys() == streams.keys()
    for key, stream in streams.items():
        assert copied[key].ravel() == pytest.approx(stream.values.ravel(), abs=1e-5)


def write_rounded_shard(directory):
    values = np.random.default_rng(0).normal(5, 7, (300, 40))
    stream = Stream(values, np.arange(300) / 100, np.ones(300, bool))
    streams = {
        "rounded": stream.round_values(2**-9),
        "coarse": stream.round_values(0.5),
        "raw": stream.with_values(values),
    }
    write_streams(directory, streams.items())
    return streams


def test_rounded_values_take_one_or_two_bytes_and_are_read_back_exactly(tmp_path):
    streams = write_rounded_shard(tmp_path / "shard")
    assert (tmp_path / "shard/feats.ark").stat().st_size == pytest.approx(300 * 40 * (2 + 1 + 4), abs=100)
    for key, stream in read_streams([tmp_path / "shard"], streams).items():
        assert stream.values.tobytes() == streams[key].values.tobytes()


def test_kaldi_reads_compressed_matrices(kaldi, tmp_path):
    streams = write_rounded_shard(tmp_path / "shard")
    copied = parse_text_archive(kaldi("copy-feats", "scp:feats.scp", "ark,t:-", cwd=tmp_path / "shard"))
    for key in ("rounded", "coarse"):
        assert copied[key] == pytest.approx(streams[key].values, abs=1e-4)


@pytest.mark.filterwarnings("ignore:.*_SequentialTableReader.__del__")  # it closes a file that it could not open
@pytest.mark.parametrize("name", ["feats.ark", "times.ark", "feats.scp"])
def test_truncated_shard_is_rejected(shard, name):
    directory, streams = shard
    content = (directory / name).read_bytes()
    ends = range(len(content)) if name.endswith(".ark") else [0, content.index(b"\n") + 1]
    for end in ends:
        (directory / name).write_bytes(content[:end])
        with pytest.raises(SpeechreadError, match="damaged"):
            read_streams([directory], streams)


def test_empty_shard_round_trips(tmp_path):
    write_streams(tmp_path / "shard", [])
    assert read_streams([tmp_path / "shard"], {"a"}) == {}


def test_failed_shard_write_raises_and_leaves_no_files(tmp_path):
    stream = Stream(np.ones((9000, 40), np.float32), np.arange(9000) / 100, np.ones(9000, bool))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            write_streams(tmp_path / "shard", [("a", stream)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
