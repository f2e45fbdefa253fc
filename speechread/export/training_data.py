"""The training and development data that a user's rule receives: media, transcripts and alignments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from speechread.arrays import Floats
from speechread.corpus.aliases import get_opaque_id
from speechread.corpus.utterance import Utterance
from speechread.export.media_directory import ExportedClip, write_clips
from speechread.export.user_media import ClipSource
from speechread.features.front_end import UtteranceFeatures
from speechread.features.stream import Stream
from speechread.features.user.frame_times import assign_frame_times, get_frame_rate
from speechread.files import write_lines
from speechread.hmm.alignment import TranscribedUtterance, align_utterance
from speechread.hmm.graph import build_alignment_graph
from speechread.hmm.topology import Topology
from speechread.systems.gmm import GmmSystem
from speechread.systems.protocols import GmmProvider, require_capability
from speechread.systems.system import Recognizer, TrainingResult, UndecodableError
from speechread.systems.training_set import look_up_states


def write_labeled_clips(
    directory: Path,
    listed_directory: Path,
    utterances: Sequence[Utterance],
    sources: Sequence[ClipSource],
    aligner: Recognizer | None,
    alignments: Mapping[str, Floats],
) -> None:
    """Write the clips of `utterances` to the new `directory`, with `text` and, given `aligner`, `ali.txt`.

    Args:
        listed_directory: As for `write_clips`.
        sources: One for each video condition. Each gives a copy of every utterance.
        alignments: By utterance id, (T, 2) times and HMM states of `aligner`.
    """
    suffixes = [f"-{index + 1}" if index else "" for index in range(len(sources))]

    def iter_clips() -> Iterator[ExportedClip]:
        for source, suffix in zip(sources, suffixes, strict=True):
            for clip in source.iter_clips(utterances, has_opaque_ids=True):
                yield replace(clip, key=clip.key + suffix)

    directory.mkdir()
    clocks = write_clips(directory, iter_clips(), listed_directory)
    keyed = {get_opaque_id(utterance) + suffix: utterance for utterance in utterances for suffix in suffixes}
    written = {key: keyed[key] for key in sorted(keyed) if clocks[key].valid.any()}
    write_lines(directory / "text", (" ".join([key, *utterance.words]) for key, utterance in written.items()))
    if aligner:
        provider = require_capability(aligner, GmmProvider)
        aligned = ((key, alignments.get(utterance.id)) for key, utterance in written.items())
        lines = (
            f"{key} {_format_pdf_ids(provider, alignment, clocks[key])}"
            for key, alignment in aligned
            if alignment is not None and alignment[:, 1].min() >= 0
        )
        write_lines(directory / "ali.txt", lines)


def collect_alignments(result: TrainingResult, samples: Sequence[UtteranceFeatures]) -> dict[str, Floats]:
    """Return the training alignments of `result`, and force-align `samples`, which it was not trained on."""
    alignments, aligner = dict(result.alignments), require_capability(result.recognizer, GmmProvider)
    system = result.recognizer.system
    silence_boost = system.training.silence_boost if isinstance(system, GmmSystem) else 0
    for sample in samples:
        if all(word in aligner.topology.lexicon for word in sample.utterance.words):
            try:
                features = aligner.transform_features(sample.streams)
            except UndecodableError:
                continue
            graph = build_alignment_graph(aligner.topology, sample.utterance.words)
            utterance = TranscribedUtterance(features.values, features.valid, graph)
            states = align_utterance(aligner.hmm, utterance, silence_boost)
            alignments[sample.utterance.id] = np.column_stack([features.times, states])
    return alignments


def write_pdf_table(path: Path, topology: Topology) -> None:
    """Write a line for each pdf of `topology`: its id, and a unit that it belongs to."""
    units = list(topology.units)
    pdf_units = dict(zip(topology.state_pdf_ids.tolist(), topology.state_units.tolist(), strict=True))
    write_lines(path, (f"{pdf_id} {units[pdf_units[pdf_id]]}" for pdf_id in range(topology.pdf_count)))


def _format_pdf_ids(aligner: GmmProvider, alignment: Floats, clock: Stream) -> str:
    """Format the pdf ids of `alignment` (T, 2) at the aligner's frame rate, evenly spaced over `clock`."""
    frame_count = max(1, round(len(clock) / get_frame_rate(clock) * aligner.frame_rate))
    times = assign_frame_times(clock, np.zeros((frame_count, 1), np.float32)).times
    states = look_up_states(alignment, times)
    return " ".join(map(str, aligner.topology.get_pdf_ids(states).tolist()))
