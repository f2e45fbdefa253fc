"""The protocol of a test set with speaker adaptation: which utterances adapt the model, and which are scored."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import Field, PositiveInt

from speechread.arrays import create_rng
from speechread.config.settings import Settings
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError


class AdaptationSplit(NamedTuple):
    labelled_ids: set[str]
    scored_ids: set[str]


class AdaptationProtocol(Settings):
    """Adaptation to each dev and test speaker. Every mode scores the same utterances; see docs/adaptation.md."""

    mode: Literal["supervised", "unsupervised", "none"] = Field(
        "supervised",
        description="Adapt on one transcribed utterance of each held-out sentence, on all of the speaker's utterances "
        "without their transcripts, or not at all",
    )
    sentences: PositiveInt = Field(
        20, description="The number of each speaker's distinct sentences that are held out of scoring"
    )

    def split_utterances(self, utterances: Iterable[Utterance]) -> AdaptationSplit:
        """Draw each speaker's labelled `utterances`, seeded by the speaker's name. No scored one has their words."""
        ids_by_speaker: dict[str, dict[tuple[str, ...], list[str]]] = defaultdict(lambda: defaultdict(list))
        for utterance in utterances:
            ids_by_speaker[utterance.speaker][utterance.words].append(utterance.id)
        split = AdaptationSplit(set(), set())
        for speaker, ids_by_sentence in ids_by_speaker.items():
            if len(ids_by_sentence) <= self.sentences:
                raise SpeechreadError(
                    f"speaker {speaker} has {len(ids_by_sentence)} distinct sentences, so adaptation.sentences="
                    f"{self.sentences} leaves none to score; lower that setting in each of the experiment's test sets"
                )
            rng, sentences = create_rng("adaptation", speaker), sorted(ids_by_sentence)
            for rank, index in enumerate(rng.permutation(len(sentences))):
                ids = sorted(set(ids_by_sentence[sentences[index]]))
                if rank < self.sentences:
                    split.labelled_ids.add(ids[rng.integers(len(ids))])
                else:
                    split.scored_ids.update(ids)
        return split
