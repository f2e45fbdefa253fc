"""Export of a scored system: its data, features and models for Kaldi and HTK, and its hypotheses for sclite."""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote

import numpy as np

from speechread.config.settings import is_utf8, load_kind
from speechread.corpus.data_dir import read_data_dir, write_data_dir
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError, format_names, format_unknown
from speechread.export.kaldi import compute_pdf_log_likelihoods, escape_reserved_word, write_kaldi_decoder
from speechread.export.nist import write_transcripts
from speechread.features.front_end import UtteranceFeatures, load_utterance_features
from speechread.features.store import write_streams
from speechread.features.stream import Stream
from speechread.files import read_lines, write_atomically, write_lines
from speechread.results.sources import FoldSources
from speechread.results.system_scores import SystemScores
from speechread.runtime.user_outputs import stage_output_directory
from speechread.runtime.warning_records import log_warning
from speechread.systems.protocols import GmmProvider, StateScorer
from speechread.systems.speaker_adaptive import create_speaker_adapter
from speechread.systems.store import has_fusion_code, load_recognizer
from speechread.systems.system import System, UndecodableError
from speechread.systems.user.hypotheses import TranscriptSystem

HTK_USER = 9  # the parameter kind for user-defined features


def export_model(model: Path, out: Path) -> Iterator[str]:
    """Write the GMM-HMM in the directory `model` to `out` in Kaldi's formats, and yield a status line."""
    recognizer = load_recognizer(model)
    if not isinstance(recognizer, GmmProvider):
        raise SpeechreadError(
            f"{model} is of kind {recognizer.system.kind}, and only hmm and sat are standalone Kaldi models; "
            "pass its directory under scores/ for a partial export"
        )
    with stage_output_directory(out) as staging_directory:
        write_kaldi_decoder(staging_directory, recognizer)
    pdf_count, _, dimensions = recognizer.hmm.gmms.means.shape
    yield f"{out}: {pdf_count} pdfs on {dimensions} dimensions; decode with --acoustic-scale=1"


def export_scored_system(scores: SystemScores, out: Path, test_set: str | None, htk: bool) -> Iterator[str]:
    """Export `test_set` (default: the first) of `scores` to `out`, with HTK files if `htk`. Yields status lines."""
    for path in (scores.directory.resolve(), out.resolve()):
        if not is_utf8(path):
            raise SpeechreadError(f"{path} is not valid UTF-8, as the paths in scp files must be; rename it")
    names = list(dict.fromkeys(fold.test_set for fold in scores.sources.folds))
    test_set = test_set or next(iter(names), "test")
    if test_set not in names:
        raise SpeechreadError(format_unknown("test set", test_set, names))
    folds = [fold for fold in scores.sources.folds if fold.test_set == test_set]
    utterances = {u.id: u for fold in folds for u in read_data_dir(fold.split / "test")}
    if {key for key, _, _ in scores.references.get(test_set, ())} - set(utterances):
        raise SpeechreadError(f"the test set {test_set} was composed from the split's clips, and cannot be exported")
    kind = scores.config.get(f"define.systems.{scores.stored_name}", {}).get("kind")
    has_model = not kind or not issubclass(load_kind(System, kind), TranscriptSystem)
    with stage_output_directory(out) as staging_directory:
        yield from write_transcripts(staging_directory, scores, test_set, utterances)
        for fold in folds:
            name = f"fold{fold.name}"
            status = _export_fold(staging_directory / name, out.resolve() / name, fold, htk, has_model)
            yield f"{out / name}: {status}"


def _export_fold(directory: Path, final_directory: Path, fold: FoldSources, htk: bool, has_model: bool) -> str:
    """Write into `directory`, with scp files that will be valid once it has been moved to `final_directory`."""
    recognizer = load_recognizer(fold.model) if has_model else None
    # An export never runs a user's code.
    scorer = recognizer if isinstance(recognizer, StateScorer) and not has_fusion_code(recognizer) else None
    if scorer:
        write_kaldi_decoder(directory, scorer)
    for partition in ("train", "dev", "test"):
        tasks = fold.train_tasks if partition == "train" else fold.test_tasks
        shards = fold.train_features if partition == "train" else fold.features
        utterances, data_dir = read_data_dir(fold.split / partition, tasks), directory / partition
        write_data_dir(data_dir, map(_escape_reserved_words, utterances))
        if scorer:
            samples = load_utterance_features(shards, utterances)[: len(utterances)]  # under the first video condition
            write_frames = partial(_write_frames, data_dir, final_directory / partition, samples)
            if isinstance(recognizer, GmmProvider):
                transform_sample = partial(_transform_sample, create_speaker_adapter(recognizer, samples))
                write_frames("feats", transform_sample, recognizer.frame_rate if htk else None)
            elif partition != "train":
                write_frames("loglikes", lambda sample: compute_pdf_log_likelihoods(scorer, sample.streams), None)
    if not recognizer or has_fusion_code(recognizer):
        return "data directories only, since the system depends on a user's program"
    if not scorer:
        return f"data directories only, since Kaldi has no format for a system of kind {recognizer.system.kind}"
    if isinstance(recognizer, GmmProvider):
        return "a model and graph for gmm-decode-faster; train, dev and test, each with feats.scp"
    return "a graph for decode-faster-mapped; train, dev and test, the last two with loglikes.scp"


def _transform_sample(adapt_recognizer: Callable[[str], GmmProvider], sample: UtteranceFeatures) -> Stream:
    return adapt_recognizer(sample.utterance.speaker).transform_features(sample.streams)


def _escape_reserved_words(utterance: Utterance) -> Utterance:
    timed_words = tuple(replace(word, word=escape_reserved_word(word.word)) for word in utterance.timed_words)
    return replace(utterance, words=tuple(map(escape_reserved_word, utterance.words)), timed_words=timed_words)


def _write_frames(
    data_dir: Path,
    final_directory: Path,
    samples: Sequence[UtteranceFeatures],
    name: str,
    compute_frames: Callable[[UtteranceFeatures], Stream],
    htk_rate: float | None,
) -> None:
    htk_paths, masked_ids = [], []

    def iter_streams() -> Iterator[tuple[str, Stream]]:
        for sample in samples:
            key = sample.utterance.id
            try:
                stream = compute_frames(sample)
            except UndecodableError as error:
                log_warning("has no exported frames", key, f"{key} has no {name}: {error}")
                continue
            if name == "feats" and not stream.valid.all():
                masked_ids.append(key)
            if htk_rate:
                htk_paths.append(Path("htk", f"{quote(key, safe='')}.htk"))
                write_htk(data_dir / htk_paths[-1], stream, htk_rate)
            yield key, stream

    write_streams(data_dir / name, iter_streams())
    scp_path = data_dir / name / "feats.scp"
    lines = (line.replace(str(data_dir), str(final_directory)) for line in read_lines(scp_path))
    write_lines(data_dir / f"{name}.scp", lines)
    scp_path.unlink()
    if masked_ids:
        message = f"Kaldi will score frames without a face or audio, which we skip, in {format_names(masked_ids)}"
        log_warning("has invalid frames that Kaldi scores", final_directory, f"{final_directory}: {message}")
    if htk_paths:
        write_lines(data_dir / "htk.scp", (str(final_directory / path) for path in htk_paths))


def write_htk(path: Path, stream: Stream, frame_rate: float) -> None:
    """Write `stream` (T, D) at `frame_rate` Hz to `path` as a big-endian HTK parameter file.

    The header holds T, the frame shift in units of 100 ns, the bytes per frame and the parameter kind.
    """
    frame_count, dimension = stream.values.shape
    if 4 * dimension >= 2**15:
        raise SpeechreadError(f"an HTK file holds at most 8191 values per frame, and these features have {dimension}")
    with write_atomically(path) as temporary_path:
        header = struct.pack(">iihh", frame_count, round(1e7 / frame_rate), 4 * dimension, HTK_USER)
        temporary_path.write_bytes(header + np.asarray(stream.values, ">f4").tobytes())
