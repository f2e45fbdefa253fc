"""The protocol of the task `verify`: which utterances enroll each model, and which trials are scored."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Self

from pydantic import Field, PositiveInt, model_validator

from speechread.arrays import create_rng
from speechread.config.settings import Name, Settings, TupleOf, UserPath
from speechread.corpus.utterance import Utterance, group_by_speaker
from speechread.errors import SpeechreadError, format_names, raise_errors
from speechread.scoring.trial_lists import MAX_LISTED_ERRORS, ListedTrial, read_enrollment_list, read_trial_list


@dataclass(frozen=True)
class VerificationTrials:
    enrollments: dict[str, list[Utterance]]  # by model id; each has one speaker
    claims: dict[str, list[str]]  # the claimed models, by test utterance id


class VerificationProtocol(Settings):
    """Enrollment of the dev and test speakers on clean audio, and their trials; see docs/speakers.md."""

    utterances: PositiveInt = Field(5, description="The size of an enrollment; at most half of a speaker's utterances")
    enrollments: PositiveInt = Field(1, description="The maximum number of disjoint enrollments of each speaker")
    enroll_tasks: TupleOf[Name] = Field((), description="The corpus' tasks to enroll on; all if empty")
    test_tasks: TupleOf[Name] = Field((), description="The corpus' tasks to test on; all if empty")
    trials: UserPath | None = Field(
        None, description="A Kaldi trial list for the test partition: lines of MODEL UTTERANCE target|nontarget"
    )
    spk2utt: UserPath | None = Field(None, description="The enrollments for `trials`: lines of MODEL UTTERANCE...")

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        if self.spk2utt and not self.trials:
            raise ValueError("spk2utt defines the models of a trial list; set trials too")
        return self

    def read_lists(self) -> tuple[list[ListedTrial], dict[str, tuple[str, list[str]]]]:
        """Parse the files `trials` and `spk2utt`. An unset one is empty."""
        trials = read_trial_list(self.trials) if self.trials else []
        return trials, read_enrollment_list(self.spk2utt) if self.spk2utt else {}

    def draw_trials(self, utterances: Sequence[Utterance]) -> VerificationTrials:
        """Pair each enrollment with each test utterance of `utterances` whose text it lacks.

        If all of its speaker's test utterances have an enrolled text, as with a passphrase, texts are ignored.
        """
        enrollments, claims = dict(self._draw_enrollments(utterances)), defaultdict(list)
        tested = [u for u in utterances if not self.test_tasks or u.task in self.test_tasks]
        for model, enrolled in enrollments.items():
            ids, texts = {u.id for u in enrolled}, {u.words for u in enrolled}
            candidates = [u for u in tested if u.id not in ids]
            if any(u.speaker == enrolled[0].speaker and u.words not in texts for u in candidates):
                candidates = [u for u in candidates if u.words not in texts]
            for utterance in candidates:
                claims[utterance.id].append(model)
        return VerificationTrials(enrollments, dict(claims))

    def resolve_listed_trials(self, utterances: Sequence[Utterance]) -> VerificationTrials:
        """Look up the file `trials` in `utterances`. A model is in `spk2utt`, or is an utterance or a speaker."""
        trials, listed = self.read_lists()
        by_id, errors = {utterance.id: utterance for utterance in utterances}, []
        drawn = dict(self.model_copy(update={"enrollments": 1})._draw_enrollments(utterances))
        models = drawn | {key: [utterance] for key, utterance in by_id.items()}
        for model, (location, ids) in listed.items():
            if missing := [key for key in ids if key not in by_id]:
                errors.append(f"{location}: {missing[0]} is not an utterance of the test partition")
            elif len({by_id[key].speaker for key in ids}) > 1:
                errors.append(f"{location}: the utterances of {model} have several speakers")
            else:
                models[model] = [by_id[key] for key in ids]
        raise_errors("the enrollment list does not match the split", errors, MAX_LISTED_ERRORS)
        claims = defaultdict(list)
        for trial in trials:
            if error := _find_trial_error(trial, models.get(trial.model), by_id.get(trial.utterance)):
                errors.append(f"{trial.source_location}: {error}")
            claims[trial.utterance].append(trial.model)
        raise_errors("the trial list does not match the split", errors, MAX_LISTED_ERRORS)
        return VerificationTrials({trial.model: models[trial.model] for trial in trials}, dict(claims))

    def _draw_enrollments(self, utterances: Sequence[Utterance]) -> Iterator[tuple[str, list[Utterance]]]:
        """Yield each model's id and utterances, seeded by the speaker's name."""
        for speaker, group in group_by_speaker(utterances).items():
            pool = sorted(
                (u for u in group if not self.enroll_tasks or u.task in self.enroll_tasks), key=lambda u: u.id
            )
            size = max(1, min(self.utterances, len(pool), len(group) // 2))
            order = create_rng("enrollment", speaker).permutation(len(pool))[: len(pool) // size * size]
            for number, indices in enumerate(batched(order[: size * self.enrollments], size, strict=True), start=1):
                yield f"{speaker}_{number}" if self.enrollments > 1 else speaker, [pool[i] for i in sorted(indices)]


def check_unseen_speakers(train: Sequence[Utterance], test: Sequence[Utterance]) -> None:
    """Raise if a speaker of `test` is in `train`, on which the background model was trained."""
    if seen := sorted({u.speaker for u in train} & {u.speaker for u in test}):
        raise SpeechreadError(f"the task verify needs a split by speaker, and {format_names(seen)} is also in training")


def _find_trial_error(trial: ListedTrial, enrolled: list[Utterance] | None, tested: Utterance | None) -> str | None:
    if enrolled is None:
        return f"{trial.model} is neither in spk2utt, nor a speaker or an utterance of the test partition"
    if tested is None:
        return f"{trial.utterance} is not an utterance of the test partition"
    if tested in enrolled:
        return f"{trial.utterance} also enrolls {trial.model}; test on another utterance, or set spk2utt"
    if (enrolled[0].speaker == tested.speaker) != trial.is_target:
        return f"the label contradicts the corpus, where the speakers are {enrolled[0].speaker} and {tested.speaker}"
    return None
