"""From outcomes to metrics: per utterance, per speaker, and pooled with an interval."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter

import numpy as np

from speechread.scoring.errors import GAP_SYMBOL, align_tokens, count_errors, count_keyword_errors, list_characters
from speechread.scoring.intervals import Estimate, estimate_rate, select_unit, sum_by_unit
from speechread.scoring.outcomes import Outcome
from speechread.scoring.turns import count_diarization_frames, format_rttm_lines
from speechread.scoring.verification import compute_claim_metrics

Row = dict[str, str]
CONDITION_COLUMNS = ("test_set", "noise", "snr_db")
UTTERANCE_COLUMNS = (*CONDITION_COLUMNS, "speaker", "utterance", "metric", "amount", "count")
SCORE_COLUMNS = ("metric", "value", "ci_low", "ci_high", "count")
CONFUSION_COLUMNS = (*CONDITION_COLUMNS, "of", "reference", "hypothesis", "count")
PHONE_FIELDS = ("speaker", "phone")  # of a token in a `phones` trial


def compute_trial_metrics(outcome: Outcome, keywords: Collection[str]) -> Iterator[tuple[str, float, int]]:
    """Yield (metric, numerator, denominator) for `outcome`. `keyword_error` needs `keywords`."""
    reference, hypothesis = outcome.reference, outcome.hypothesis
    if outcome.question == "sentence":
        counts = count_errors(reference, hypothesis)
        yield "wer", counts.errors, counts.words
        yield "insertions", counts.insertions, counts.words
        yield "deletions", counts.deletions, counts.words
        yield "substitutions", counts.substitutions, counts.words
        yield "correct", counts.hits, counts.words  # this and the next as HTK defines them
        yield "accuracy", counts.hits - counts.insertions, counts.words
        counts = count_errors(list_characters(reference), list_characters(hypothesis))
        yield "cer", counts.errors, counts.words
        if keywords:
            counts = count_keyword_errors(reference, hypothesis, keywords)
            yield "keyword_error", counts.errors, counts.words
        if (turns := outcome.shared) and turns["true"]:
            frames = count_diarization_frames(turns["face"], turns["true"], turns["found"])
            yield "active_speaker", frames.correct_frames, frames.speech_frames
            yield "diarisation_error", frames.errors, frames.speech_frames
    elif outcome.question == "phones":
        pairs = _align_phones(outcome)
        yield "phoneme_id", sum(expected[1] == actual[1] for expected, actual in pairs), len(reference)
        yield "speaker_id", sum(expected[0] == actual[0] for expected, actual in pairs), len(reference)
        yield "joint_id", sum(expected == actual for expected, actual in pairs), len(reference)
    else:
        yield f"{outcome.question}_id", int(reference == hypothesis), 1
        yield f"{outcome.question}_chance", 1 / outcome.candidates, 1


def is_dev(test_set: str) -> bool:
    """Test whether `test_set`, a value of that column of results.tsv, names a development set."""
    return test_set == "dev" or test_set.endswith("_dev")


def get_dev_set_name(test_set: str) -> str:
    """Return the name under which the development scores of `test_set` are stored."""
    return "dev" if test_set == "test" else f"{test_set}_dev"


def get_condition_key(test_set: str, outcome: Outcome) -> tuple[str, str, str]:
    """Return the values of `CONDITION_COLUMNS` for an `outcome` of `test_set`."""
    if outcome.part == "dev":
        test_set = get_dev_set_name(test_set)
    return test_set, outcome.noise, "" if outcome.snr_db is None else f"{outcome.snr_db:g}"


def build_utterance_rows(test_sets: Mapping[str, Sequence[Outcome]], keywords: Collection[str]) -> list[Row]:
    """Build utterances.tsv from the outcomes in `test_sets`. An utterance's trials are correlated, so are summed."""
    totals: dict[tuple[str, ...], tuple[float, int]] = {}
    for name, outcomes in test_sets.items():
        for outcome, values in zip(outcomes, _compute_outcome_metrics(outcomes, keywords), strict=True):
            utterance_key = (*get_condition_key(name, outcome), outcome.speaker, outcome.utterance)
            for metric, amount, count in values:
                key = (*utterance_key, metric)
                total_amount, total_count = totals.get(key, (0, 0))
                totals[key] = (total_amount + amount, total_count + count)
    cells = ((*key, f"{amount:g}", str(count)) for key, (amount, count) in totals.items())
    return [dict(zip(UTTERANCE_COLUMNS, row, strict=True)) for row in cells]


def pool_rows(rows: Iterable[Row], key_columns: Sequence[str], has_new_speakers: bool = False) -> list[Row]:
    """Pool `rows` of utterances.tsv by `key_columns` and metric, as percentages with 95% intervals.

    The intervals are over speakers if `has_new_speakers`, and otherwise over utterances.
    """
    groups, get_key = defaultdict(list), itemgetter(*key_columns, "metric")
    for row in rows:
        groups[get_key(row) if key_columns else (row["metric"],)].append(row)
    pooled = []
    for key, group in groups.items():
        amounts, counts = (np.array([float(row[column]) for row in group]) for column in ("amount", "count"))
        if not counts.sum():
            continue
        speakers = [row["speaker"] for row in group]
        estimate = estimate_rate(*sum_by_unit(select_unit(has_new_speakers, speakers), speakers, amounts, counts))
        if key[-1].endswith("_chance"):  # a constant of the task, with no sampling error
            estimate = Estimate(estimate.value, estimate.value, estimate.value)
        pooled.append(build_score_row(key_columns, key, estimate, counts.sum()))
    return pooled


def build_score_row(key_columns: Sequence[str], key: Sequence[str], estimate: Estimate, count: float) -> Row:
    """Build the row of `estimate` over `count` words or trials. `key` has the `key_columns`, then the metric."""
    # Keep 8 decimals: tables round these values, and coarser rounding here would round twice.
    values = (f"{round(value, 8) + 0.0:.12g}" for value in (estimate.value, estimate.low, estimate.high))
    return dict(zip((*key_columns, *SCORE_COLUMNS), (*key, *values, f"{count:.0f}"), strict=True))


def build_confusion_rows(test_sets: Mapping[str, Sequence[Outcome]]) -> list[Row]:
    """Build confusions.tsv: the aligned pairs of words, phones or speakers in `test_sets`, including gaps."""
    counts: Counter[tuple[str, ...]] = Counter()
    for name, outcomes in test_sets.items():
        for outcome in outcomes:
            condition = get_condition_key(name, outcome)
            if outcome.question == "phones":
                pairs = [pair for sides in _align_phones(outcome) for pair in zip(PHONE_FIELDS, *sides, strict=True)]
            elif outcome.question == "claims":
                continue
            else:
                kind = "speaker" if outcome.question == "speaker" else "word"
                pairs = [(kind, *pair) for pair in align_tokens(outcome.reference, outcome.hypothesis)]
            counts.update((*condition, *pair) for pair in pairs)
    return [dict(zip(CONFUSION_COLUMNS, (*key, str(count)), strict=True)) for key, count in sorted(counts.items())]


def build_rttm_files(test_sets: Mapping[str, Sequence[Outcome]]) -> dict[str, list[str]]:
    """Map file names to RTTM lines: hypothesis and reference for each two-speaker condition in `test_sets`."""
    files: dict[str, list[str]] = defaultdict(list)
    for name, outcomes in test_sets.items():
        for outcome in outcomes:
            if diarization := outcome.shared:
                stem, face = "_".join(filter(None, get_condition_key(name, outcome))), diarization["face"]
                for suffix, turns in ((".rttm", diarization["found"]), (".reference.rttm", diarization["true"])):
                    files[stem + suffix] += format_rttm_lines(diarization["recording"], {face: turns.get(face, [])})
    return files


def _compute_outcome_metrics(
    outcomes: Sequence[Outcome], keywords: Collection[str]
) -> Iterable[Iterable[tuple[str, float, int]]]:
    """Compute the metrics of each of `outcomes`. Those of the kind `claims` must be all of one condition."""
    if outcomes and outcomes[0].question == "claims":
        return compute_claim_metrics(outcomes)
    return (compute_trial_metrics(outcome, keywords) for outcome in outcomes)


def _align_phones(outcome: Outcome) -> list[tuple[list[str], list[str]]]:
    """Align [speaker, phone] tokens by phone alone, so that the alignment is independent of the speaker labels."""
    sides = [[token.split() for token in side] for side in (outcome.reference, outcome.hypothesis)]
    reference, hypothesis = map(iter, sides)
    gap = [GAP_SYMBOL, GAP_SYMBOL]
    return [
        (gap if expected == GAP_SYMBOL else next(reference), gap if actual == GAP_SYMBOL else next(hypothesis))
        for expected, actual in align_tokens(*([phone for _, phone in side] for side in sides))
    ]
