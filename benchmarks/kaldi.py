"""Monophone training and decoding with Kaldi's programs, as shell scripts. Only the beams differ from its recipes."""

import shlex
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.kaldi_lang import build_symbol_table, compute_transition_ids, write_lang
from speechread.corpus.grammar import Acceptor
from speechread.corpus.utterance import Utterance
from speechread.features.front_end import UtteranceFeatures
from speechread.files import write_lines
from speechread.hmm.initial_alignment import align_from_word_spans
from speechread.systems.protocols import GmmProvider, require_capability
from speechread.systems.stages import find_model
from speechread.systems.store import load_recognizer
from speechread.text_files import read_numbered_lines

REALIGNED_PASSES = {*range(1, 11), *range(12, 21, 2), *range(23, 39, 3)}  # counted from 0
MIXUP_FRACTION = 3 / 4  # of the passes
FIRST_BEAM, RETRY_BEAM = 6, 40  # of alignment
ALIGNMENT_OPTIONS = "--transition-scale=1.0 --acoustic-scale=0.1 --self-loop-scale=0.1"
ACOUSTIC_SCALE = 0.083333
CLEAN_BEAM, VIDEO_BEAM = 20, 60  # where few trials are decoded, so that a wide beam costs little


def build_script(directory: Path, *commands: str) -> str:
    """Build a script that runs `commands` in `directory`, so that Kaldi's table specifiers need only relative names."""
    directory.mkdir(parents=True, exist_ok=True)
    return "\n".join([f"cd {shlex.quote(str(directory))}", *commands])


def build_mfcc_command(directory: Path, name: str, wav_sources: dict[str, str], options: str = "") -> str:
    """List `wav_sources` in `directory`/`name`.scp; return the command that makes `name`.ark with `options`."""
    write_lines(directory / f"{name}.scp", (f"{key} {source}" for key, source in wav_sources.items()))
    return f"compute-mfcc-feats --dither=0 {options} scp:{name}.scp ark:{name}.ark"


def get_wav_paths(utterances: Iterable[Utterance]) -> dict[str, str]:
    """Map the id of each of `utterances` to its wav path."""
    return {utterance.id: str(utterance.recording.audio) for utterance in utterances}


def build_cmvn_command(name: str) -> str:
    """Build commands that print `name`.ark with per-utterance mean normalization and deltas."""
    return (
        f"compute-cmvn-stats ark:{name}.ark ark:{name}.cmvn\n"
        f"apply-cmvn ark:{name}.cmvn ark:{name}.ark ark:- | add-deltas ark:- ark:-"
    )


@dataclass
class Monophones:
    """Kaldi's model in `directory`, with the units, grammar and Gaussian count of our model in `our_directory`."""

    directory: Path
    our_directory: Path

    @cached_property
    def our_recognizer(self) -> GmmProvider:
        return require_capability(load_recognizer(find_model(self.our_directory)), GmmProvider)

    @property
    def our_gaussian_count(self) -> int:
        return int((self.our_recognizer.hmm.gmms.weights > 0).sum())

    @property
    def gaussian_count(self) -> int:
        lines = (self.directory / "info").read_text(encoding="utf-8").splitlines()
        return next(int(line.split()[-1]) for line in lines if "gaussians" in line)

    def build_training_commands(
        self, features: str, samples: Sequence[UtteranceFeatures], passes: int, beam: float
    ) -> list[str]:
        """Build the commands for `passes` iterations of training on `samples`, aligned at `beam`.

        `features` is a shell command that prints the peer's features for `samples`, sorted by key.
        """
        topology = self.our_recognizer.hmm.topology
        word_ids = build_symbol_table(topology.lexicon)
        assert isinstance(self.our_recognizer.acceptor, Acceptor)
        write_lang(self.directory, topology, self.our_recognizer.acceptor)
        transcripts = ([s.utterance.id, *(str(word_ids[word]) for word in s.utterance.words)] for s in samples)
        write_lines(self.directory / "text.int", map(" ".join, transcripts))
        write_lines(self.directory / "first.txt", map(self._format_initial_alignment, samples))
        state_count, dimensions = topology.state_count, self.our_recognizer.hmm.gmms.means.shape[2]
        # Stored once: Kaldi's recipes compute the deltas again for every program, which is slower.
        rspecifier = "ark,s,cs:frames.ark"
        commands = [
            f"{features} >frames.ark",
            "fstcompile L.txt | fstarcsort --sort_type=olabel >L.fst",
            "subset-feats --n=10 ark:frames.ark ark:some.ark",
            f"gmm-init-mono --train-feats=ark:some.ark topo {dimensions} 0.mdl tree",
            "compile-train-graphs tree 0.mdl L.fst ark:text.int ark:graphs.ark",
            "cp first.txt alignments.ark",
        ]
        mixup_passes, extra_count = max(1, int(MIXUP_FRACTION * passes)), self.our_gaussian_count - state_count
        for iteration in range(passes):
            if iteration in REALIGNED_PASSES:
                beams = f"--beam={min(beam, FIRST_BEAM) if iteration == 1 else beam} --retry-beam={RETRY_BEAM}"
                commands.append(
                    f"gmm-align-compiled {ALIGNMENT_OPTIONS} {beams} {iteration}.mdl ark:graphs.ark "
                    f"{rspecifier} ark:alignments.ark"
                )
            target_count = state_count + extra_count * min(iteration, mixup_passes) // mixup_passes
            occupancy_option = "" if iteration else "--min-gaussian-occupancy=3"
            commands += [
                f"gmm-acc-stats-ali {iteration}.mdl {rspecifier} ark:alignments.ark counts",
                f"gmm-est {occupancy_option} --mix-up={target_count} --power=0.25 "
                f"{iteration}.mdl counts {iteration + 1}.mdl",
            ]
        return [*commands, f"mv {passes}.mdl final.mdl", "gmm-info final.mdl >info"]

    def _format_initial_alignment(self, sample: UtteranceFeatures) -> str:
        """Align from the word times, as our side does. Kaldi's flat start would give it a much higher WER."""
        times = self.our_recognizer.transform_features(sample.streams).times.tolist()
        words = [(w.word, bisect_left(times, w.start), bisect_left(times, w.end)) for w in sample.utterance.timed_words]
        states = align_from_word_spans(self.our_recognizer.hmm.topology, words, len(times))
        return " ".join([sample.utterance.id, *map(str, compute_transition_ids(states))])

    def build_graph_commands(self) -> list[str]:
        """Build the commands that compile HCLG.fst."""
        return [
            "fstcompile L_marked.txt | fstarcsort --sort_type=olabel >L_marked.fst",
            "fstcompile G.txt | fstarcsort >G.fst",
            "compile-graph --read-disambig-syms=marks.int --self-loop-scale=0.1 "
            "tree final.mdl L_marked.fst G.fst HCLG.fst",
        ]

    def load_hypotheses(self, names: Iterable[str]) -> dict[str, list[str]]:
        """Read the hypotheses in NAME.words for each of `names`, by trial key."""
        paths = [self.directory / f"{name}.words" for name in names]
        return read_hypotheses(paths, self.our_recognizer.hmm.topology.lexicon)


def build_decode_command(features: str, name: str, beam: float, acoustic_scale: float = ACOUSTIC_SCALE) -> str:
    """Build a command that decodes `features` to `name`.words at `beam`. Neither side generates lattices."""
    options = f"--beam={beam} --max-active=7000 --acoustic-scale={acoustic_scale}"
    return f"{features} | gmm-decode-faster {options} final.mdl HCLG.fst ark:- ark,t:{name}.words"


def build_decode_script(
    directory: Path, name: str, mfcc_command: str, beam: float, acoustic_scale: float = ACOUSTIC_SCALE
) -> str:
    """Build a script that runs `mfcc_command` in `directory`, and decodes its `name`.ark to `name`.words."""
    decode_command = build_decode_command(build_cmvn_command(name), name, beam, acoustic_scale)
    return build_script(directory, mfcc_command, decode_command)


def read_hypotheses(paths: Iterable[Path], words: Iterable[str]) -> dict[str, list[str]]:
    """Read the integer transcripts in `paths`, and map their ids to `words`."""
    symbols = {str(word_id): word for word, word_id in build_symbol_table(words).items()}
    rows = (line.split() for path in paths for _, line in read_numbered_lines(path))
    return {key: [symbols[word_id] for word_id in word_ids] for key, *word_ids in rows}
