"""The score directory of one system in one experiment, and the rows of results.tsv."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from speechread.arrays import Floats
from speechread.config.settings import Settings
from speechread.config.variants import SystemVariant
from speechread.corpus.data_dir import read_data_dir
from speechread.corpus.lexicon import read_lexicon
from speechread.errors import SpeechreadError, format_unknown
from speechread.files import read_tsv, write_directory_atomically, write_lines, write_tsv
from speechread.media.conditions.audio_conditions import CLEAN
from speechread.results.columns import COLUMNS_FILE, read_columns, write_columns
from speechread.results.encoder_speakers import ENCODER_NOTE, find_encoder_speakers
from speechread.results.sources import ScoreSources
from speechread.results.warning_summary import WARNINGS_FILE, merge_warnings, read_warnings
from speechread.runtime.warning_records import WarningRecord, emit_warning
from speechread.scoring import metrics
from speechread.scoring.confidence_metrics import estimate_confidence_metrics
from speechread.scoring.errors import GAP_SYMBOL, ErrorCounts, format_wer_line
from speechread.scoring.metrics import CONDITION_COLUMNS, SCORE_COLUMNS, Row
from speechread.scoring.outcomes import Outcome, read_outcomes
from speechread.scoring.phone_confusions import build_phone_confusion_rows
from speechread.scoring.verification import TRIALS_DIRECTORY, build_trial_files

RESULT_COLUMNS = ("experiment", "system", *CONDITION_COLUMNS, *SCORE_COLUMNS, "note")
SWEEP_KEY = ("part", "question", "noise", "snr_db", "weight")
SWEEP_COUNTS = ("right", "count", "used")
SWEEP_COLUMNS = (*SWEEP_KEY, *SWEEP_COUNTS)
TRIAL_COLUMNS = (*CONDITION_COLUMNS, "speaker", "utterance", "question")
HYPOTHESIS_COLUMNS = (*TRIAL_COLUMNS, "reference", "hypothesis", "failure", "times", "confidences")
EDIT_METRICS = ("insertions", "deletions", "substitutions")
FAILURE_KIND = "counts as errors"
VARIANT_FILE = "variant.json"


class EvaluationMetadata(Settings):
    """The content of tested.json: what a comparison needs to know about a system's test sets."""

    new_speakers: bool = Field(default=False, description="No fold's training set has a speaker of its test set")
    deaf: bool = Field(default=False, description="The system is video-only, so skipped its experiment's noises")
    conditions: dict[str, str] = Field(default={}, description="A digest of each noise, effect and video condition")


class ScoringSettings(Settings):
    experiment: str = Field(description="The experiment's name")
    system: str = Field(description="The system's name")
    outcomes: dict[str, list[Path]] = Field(description="By test set: files of outcomes, or directories of fused ones")
    task_subsets: dict[str, str] = Field(default={}, description="By corpus task that is scored apart: its test set")
    notes: dict[str, dict[str, str]] = Field(default={}, description="The column `note`, by test set and noise")
    uses_audio: bool = Field(default=False, description="If so, its clean scores say nothing about an untested noise")
    keywords: tuple[str, ...] = Field(default=(), description="The words that `keyword_error` counts")
    lexicon: Path | None = Field(default=None, description="For phone and viseme confusions")
    columns: Path | None = Field(default=None, description="The output of write_columns")
    variant: SystemVariant | None = Field(default=None, description="The system's `like` and swept values")
    made_from: dict[str, str | None] = Field(default={}, description="Digests of the inputs, and library versions")
    config: dict[str, Any] = Field(default={}, description="Every setting that the scores depend on")


def write_scores(directory: Path, scoring: ScoringSettings, sources: ScoreSources, logs: Sequence[Path] = ()) -> None:
    """Pool a system's folds, and write its counts and scores with the config that produced them.

    Args:
        directory: The score directory, which is replaced atomically.
        scoring: The outcomes to score, and their provenance.
        sources: The paths of the data, models and tracks, for the report and the export.
        logs: The logs of the upstream jobs. Their warnings are stored, for the reports of later runs.
    """
    test_sets = {
        name: [
            outcome for path in paths for outcome in read_outcomes(path / "outcomes.jsonl" if path.is_dir() else path)
        ]
        for name, paths in scoring.outcomes.items()
    }
    for task, parent in scoring.task_subsets.items():
        test_sets[task] = _select_task(test_sets[parent], task, sources)
    encoder_speakers = find_encoder_speakers(scoring.config, sources.data)
    warnings = [replace(record, experiment=scoring.experiment, system=scoring.system) for record in read_warnings(logs)]
    for name in scoring.outcomes:
        warnings += [_build_failure_warning(scoring, name, outcome) for outcome in test_sets[name] if outcome.failure]
    warnings = list(dict.fromkeys(warnings))
    for record in {record.message: record for record in warnings if record.kind == FAILURE_KIND}.values():
        emit_warning(record)

    names = {"experiment": scoring.experiment, "system": scoring.system}
    metadata, by_speaker = _build_metadata(scoring, sources), (*CONDITION_COLUMNS, "speaker")
    summary: list[Row] = []
    speaker_rows: list[Row] = []
    wer_lines: list[str] = []

    def iter_utterance_rows() -> Iterator[Row]:
        """Yield and pool the rows of one condition at a time: there is one for each trial and metric."""
        for key, (name, outcomes) in _group_by_condition(test_sets).items():
            counts = metrics.build_utterance_rows({name: outcomes}, scoring.keywords)
            pooled = metrics.pool_rows(counts, CONDITION_COLUMNS, metadata.new_speakers)
            for metric, estimate, count in estimate_confidence_metrics(outcomes, metadata.new_speakers):
                pooled.append(metrics.build_score_row(CONDITION_COLUMNS, (*key, metric), estimate, count))
            notes = scoring.notes.get(scoring.task_subsets.get(name, name), {}).get(outcomes[0].noise, "").split()
            notes += [ENCODER_NOTE] * any(outcome.speaker in encoder_speakers for outcome in outcomes)
            summary.extend(names | row | {"note": " ".join(notes)} for row in pooled)
            speaker_rows.extend(metrics.pool_rows(counts, by_speaker))
            wer_lines.extend(_format_wer_lines(counts))
            yield from counts

    with write_directory_atomically(directory) as staging:
        write_tsv(staging / "utterances.tsv", metrics.UTTERANCE_COLUMNS, iter_utterance_rows())
        write_tsv(staging / "summary.tsv", RESULT_COLUMNS, summary)
        write_tsv(staging / "speakers.tsv", (*by_speaker, *SCORE_COLUMNS), speaker_rows)
        write_tsv(
            staging / "confusions.tsv", metrics.CONFUSION_COLUMNS, _build_confusion_rows(test_sets, scoring.lexicon)
        )
        if scoring.columns:
            tested = {outcome.utterance for outcomes in test_sets.values() for outcome in outcomes}
            columns = read_columns(scoring.columns).items()
            write_columns(staging / COLUMNS_FILE, {n: {key: v[key] for key in tested & v.keys()} for n, v in columns})
        if scoring.variant:
            write_lines(staging / VARIANT_FILE, [scoring.variant.model_dump_json(indent=1)])
        hypotheses = (_build_hypothesis_row(name, outcome) for name in test_sets for outcome in test_sets[name])
        write_tsv(staging / "hypotheses.tsv", HYPOTHESIS_COLUMNS, hypotheses)
        write_lines(staging / "wer.txt", wer_lines)
        for name, lines in metrics.build_rttm_files(test_sets).items():
            write_lines(staging / "rttm" / name, lines)
        conditions = {key: outcomes for key, (_, outcomes) in _group_by_condition(test_sets).items()}
        for name, lines in build_trial_files(conditions).items():
            write_lines(staging / TRIALS_DIRECTORY / name, lines)
        if sweeps := [row for name, paths in scoring.outcomes.items() for row in _pool_sweeps(name, paths)]:
            write_tsv(staging / "sweep.tsv", ("test_set", *SWEEP_COLUMNS), sweeps)
        write_lines(staging / "config.json", [json.dumps(scoring.config, indent=1, ensure_ascii=False)])
        write_lines(staging / "made_from.json", [json.dumps(scoring.made_from, indent=1)])
        write_lines(staging / "faults.txt", (warning.text for warning in merge_warnings(warnings)))
        write_lines(staging / WARNINGS_FILE, (record.to_json() for record in warnings))
        write_lines(staging / "tested.json", [metadata.model_dump_json(indent=1)])
        sources.save(directory, staging)


def _group_by_condition(test_sets: dict[str, list[Outcome]]) -> dict[tuple[str, str, str], tuple[str, list[Outcome]]]:
    """Map each condition's key to its test set's name and its outcomes."""
    groups: dict[tuple[str, str, str], tuple[str, list[Outcome]]] = {}
    for name, outcomes in test_sets.items():
        for outcome in outcomes:
            groups.setdefault(metrics.get_condition_key(name, outcome), (name, []))[1].append(outcome)
    return groups


def _build_confusion_rows(test_sets: dict[str, list[Outcome]], lexicon: Path | None) -> list[Row]:
    rows = metrics.build_confusion_rows(test_sets)
    words = {row[side] for row in rows if row["of"] == "word" for side in ("reference", "hypothesis")} - {GAP_SYMBOL}
    return rows + build_phone_confusion_rows(rows, read_lexicon(lexicon, words)) if lexicon else rows


def _build_failure_warning(scoring: ScoringSettings, test_set: str, outcome: Outcome) -> WarningRecord:
    test_set, noise, snr_db = metrics.get_condition_key(test_set, outcome)
    return WarningRecord(
        kind=FAILURE_KIND,
        subject=outcome.utterance,
        message=f"{outcome.utterance} {FAILURE_KIND} for {scoring.system}: {outcome.failure}",
        experiment=scoring.experiment,
        system=scoring.system,
        condition=f"{test_set} {noise}{f' {snr_db} dB' if snr_db else ''}",
    )


def _select_task(outcomes: Sequence[Outcome], task: str, sources: ScoreSources) -> list[Outcome]:
    """Select the outcomes whose utterance belongs to the corpus task `task`."""
    if sources.data is None:
        raise SpeechreadError(f"scoring the task '{task}' separately needs the data directory; give --data")
    utterances = read_data_dir(sources.data)
    if task not in (tasks := {utterance.task for utterance in utterances if utterance.task}):
        raise SpeechreadError(f"by_task: {format_unknown('task', task, tasks)}")
    selected = {utterance.id for utterance in utterances if utterance.task == task}
    return [outcome for outcome in outcomes if outcome.utterance in selected]


def gather_results(directories: Iterable[Path]) -> list[Row]:
    """Concatenate the summary.tsv of the score `directories`, as the rows of results.tsv."""
    return [row for directory in directories for row in read_tsv(directory / "summary.tsv")]


def build_sweep_rows(outcomes: Sequence[Outcome], is_correct: Floats, selected_weights: Floats) -> list[Row]:
    """Count, for each condition and fusion weight, the trials that are correct and those that use the weight.

    Args:
        outcomes: N trials.
        is_correct: (N, W) for W weights, evenly spaced from 0 to 1.
        selected_weights: (N,) the weight that each trial was fused with.
    """
    groups = defaultdict(list)
    for index, outcome in enumerate(outcomes):
        groups[outcome.part, outcome.question, *metrics.get_condition_key("", outcome)[1:]].append(index)
    rows = []
    for key, indices in groups.items():
        for column, weight in enumerate(np.linspace(0, 1, is_correct.shape[1])):
            counts = (
                int(is_correct[indices, column].sum()),
                len(indices),
                np.isclose(selected_weights[indices], weight).sum(),
            )
            rows.append(dict(zip(SWEEP_COLUMNS, (*key, f"{weight:g}", *map(str, counts)), strict=True)))
    return rows


def _build_metadata(scoring: ScoringSettings, sources: ScoreSources) -> EvaluationMetadata:
    seen_speakers = [
        {*fold.read_speakers("train").values()} & {*fold.read_speakers("test").values()} for fold in sources.folds
    ]
    conditions = {}
    for key, setting in scoring.config.items():
        if key.startswith("noises:"):
            for name, file in (setting or {}).items():
                conditions[f"noise {name}"] = _compute_digest(Path(file).read_bytes()) if file else "generated"
        elif key.startswith(("define.effects.", "define.video.")):
            conditions[key] = _compute_digest(json.dumps(setting).encode())
    experiment = scoring.config.get(f"define.experiments.{scoring.experiment}", {})
    is_clean_only = all(set(notes) == {CLEAN} for notes in scoring.notes.values())
    is_video_only = (
        is_clean_only and not scoring.uses_audio and bool(experiment.get("noises") or experiment.get("effects"))
    )
    has_new_speakers = bool(seen_speakers) and not any(seen_speakers)
    return EvaluationMetadata(new_speakers=has_new_speakers, deaf=is_video_only, conditions=conditions)


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _build_hypothesis_row(test_set: str, outcome: Outcome) -> Row:
    separator = ", " if outcome.question == "phones" else " "
    tokens = separator.join(outcome.reference), separator.join(outcome.hypothesis)
    times = " ".join(f"{time:.3f}" for span in outcome.times for time in span)
    trial = *metrics.get_condition_key(test_set, outcome), outcome.speaker, outcome.utterance, outcome.question
    failure = f"rejected: {outcome.rejection}" if outcome.rejection else outcome.failure
    confidences = " ".join(map(str, outcome.confidences))
    return dict(zip(HYPOTHESIS_COLUMNS, (*trial, *tokens, failure, times, confidences), strict=True))


def _format_wer_lines(utterance_rows: Sequence[Row]) -> list[str]:
    """Format a line for each condition, as Kaldi's compute-wer does."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for row in utterance_rows:
        if row["metric"] in ("wer", *EDIT_METRICS):
            total = totals[" ".join(filter(None, (row[column] for column in CONDITION_COLUMNS)))]
            total.update({row["metric"]: int(row["amount"]), "words": int(row["count"]) * (row["metric"] == "wer")})
    return [
        f"{format_wer_line(ErrorCounts(*(total[name] for name in ('words', *EDIT_METRICS))))} {condition}"
        for condition, total in totals.items()
    ]


def _pool_sweeps(test_set: str, paths: Sequence[Path]) -> list[Row]:
    totals: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for row in (row for path in paths if path.is_dir() for row in read_tsv(path / "sweep.tsv")):
        totals[test_set, *(row[name] for name in SWEEP_KEY)].update({name: int(row[name]) for name in SWEEP_COUNTS})
    columns = ("test_set", *SWEEP_COLUMNS)
    return [dict(zip(columns, (*key, *map(str, total.values())), strict=True)) for key, total in totals.items()]
