"""Measure `verify --text` and open-set `identify` on the stored features of a finished experiment `verify`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from typer import Argument, Option

from speechread.arrays import create_rng
from speechread.corpus.data_dir import read_data_dir
from speechread.evaluation.verification_protocol import VerificationProtocol
from speechread.features.front_end import UtteranceFeatures, load_utterance_features
from speechread.results.sources import ScoreSources
from speechread.runtime.command import run_main
from speechread.systems.store import load_recognizer
from speechread.systems.system import UndecodableError
from speechread.systems.verifier import Verifier

CLIP_STRIDE = 3
ENROLLED_COUNT = 3


def main(
    scores: Annotated[list[Path], Argument(help="Directories such as exp/lombard_grid/scores/verify/fused")],
    partition: Annotated[Literal["dev", "test"], Option()] = "dev",
) -> None:
    for directory in scores:
        fold = ScoreSources.load(directory).folds[0]
        verifier = load_recognizer(fold.model)
        assert isinstance(verifier, Verifier)
        samples = load_utterance_features(fold.features, read_data_dir(fold.split / partition))
        outcomes = defaultdict(list)
        for name, is_true in (*_check_prompts(verifier, samples), *_identify_speakers(verifier, samples)):
            outcomes[name].append(is_true)
        for name, values in outcomes.items():
            print(f"{directory.name}: {name}: {np.mean(values):.1%} of {len(values)}")


def _check_prompts(verifier: Verifier, samples: Sequence[UtteranceFeatures]) -> Iterator[tuple[str, bool]]:
    """Yield each kind of attempt, and whether it passes. The sentences must have the same slots, as GRID's do."""
    rng, utterances = create_rng("prompts"), [sample.utterance for sample in samples]
    slots = [sorted(set(words)) for words in zip(*(u.words for u in utterances), strict=True)]
    front_ends = verifier.collect_front_ends()
    video_names = [name for name, front_end in front_ends.items() if front_end.video_feature]
    for sample in samples[::CLIP_STRIDE]:
        streams, words, slot = sample.streams, sample.utterance.words, rng.integers(len(slots))
        others = [s for s in samples if s.utterance.speaker == sample.utterance.speaker and s is not sample]
        different = [s for s in others if s.utterance.words != words]
        other = different[rng.integers(len(different))]
        wrong_word = str(rng.choice([word for word in slots[slot] if word != words[slot]]))
        attempts = {
            "the right text": (streams, words),
            "one wrong word": (streams, (*words[:slot], wrong_word, *words[slot + 1 :])),
            "another sentence": (streams, other.utterance.words),
        }
        if 0 < len(video_names) < len(front_ends):
            for source in (other, *(s for s in others if s.utterance.words == words)):
                name = f"the video of another {'sentence' if source is other else 'take'}"
                attempts[name] = streams | {key: source.streams[key] for key in video_names}, words
        for name, attempt in attempts.items():
            try:
                yield f"passes with {name}", verifier.find_prompt_mismatch(*attempt) is None
            except UndecodableError:
                yield f"passes with {name}", False


def _identify_speakers(verifier: Verifier, samples: Sequence[UtteranceFeatures]) -> Iterator[tuple[str, bool]]:
    """Enroll each set of ENROLLED_COUNT speakers on plain sentences, and identify Lombard ones with other texts."""
    by_id = {sample.utterance.id: sample for sample in samples}
    protocol = VerificationProtocol(enroll_tasks=("plain",), test_tasks=("lombard",))
    trials = protocol.draw_trials([sample.utterance for sample in samples])
    for names in combinations(trials.enrollments, ENROLLED_COUNT):
        enrolled = verifier.enroll_speakers({n: [by_id[u.id].streams for u in trials.enrollments[n]] for n in names})
        assert isinstance(enrolled, Verifier)
        for key, models in list(trials.claims.items())[::CLIP_STRIDE]:
            if (speaker := by_id[key].utterance.speaker) not in names:
                yield "a stranger is unknown", enrolled.identify_speaker(by_id[key].streams) is None
            elif speaker in models:
                yield "an enrolled speaker is named", enrolled.identify_speaker(by_id[key].streams) == speaker


if __name__ == "__main__":
    run_main(main, __doc__)
