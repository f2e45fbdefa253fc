"""Deriving the splits, experiments and model sizes for a user's corpus. docs/custom.md gives the rules."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from local.custom.probe import CorpusProbe, VideoContent, probe_corpus
from local.custom.rows import CorpusRow, build_utterances
from speechread.config.layers import ConfigTree, merge_layers
from speechread.corpus.reader import ReaderRequest
from speechread.corpus.stratification import compute_unseen_fraction
from speechread.corpus.table import raise_row_errors
from speechread.corpus.utterance import Utterance, hash_name
from speechread.corpus.words import split_graphemes
from speechread.errors import SpeechreadError

MIN_UTTERANCES = 10
MIN_TEST_WORDS = 100  # with fewer in a fifth of the corpus, five-fold cross-validation is used
MIN_ENROLLMENT_UTTERANCES = 5  # per speaker, for speaker identification
MIN_VERIFICATION_SPEAKERS = 5  # two to train, one to develop and two to test
SECONDS_PER_STATE = 0.03
MIN_CMN_SECONDS = 1.0  # of speech per utterance; below it, the cepstral mean reflects the word and not the channel
MAX_RARE_WORD_FRACTION = 0.2  # of the tokens, for whole-word models; a rare word occurs fewer than five times


@dataclass(frozen=True)
class ExperimentDesign:
    name: str
    title: str
    split: ConfigTree


def derive_settings(
    rows: list[CorpusRow],
    request: ReaderRequest,
    templates: Iterable[tuple[str, ConfigTree]],
    *,
    has_audio: bool | None,
    video_content: VideoContent | None,
    mixed_speakers: bool,
) -> ConfigTree:
    """Derive the config layer for a corpus.

    Args:
        rows: the corpus, with any test corpus.
        request: the user's top-level settings.
        templates: pairs of a corpus property and the recipe's entries of `define` that apply under it.
        has_audio: whether to use the audio; probed if None.
        video_content: what the video shows; probed if None.
        mixed_speakers: whether a test set of unseen speakers may include a few training speakers.
    """
    rows = [row for row in rows if row.original_index is None]  # augmented copies add no speaker and no text
    utterances = build_utterances(rows)
    if len(rows) < MIN_UTTERANCES or not any(row.words for row in rows):
        raise SpeechreadError(
            f"{request.corpus} has {len(rows)} utterances; training and testing need at least {MIN_UTTERANCES} "
            "with words. To apply a trained model to a few clips, use `speechread recognize`"
        )
    design = _design_recognition(rows, utterances, request, mixed_speakers)
    training_rows = [row for row in rows if row.partition != "test"] if design.split["kind"] == "given" else rows
    probe = probe_corpus(training_rows, has_audio, video_content, request.face_models)
    has_video = probe.video_content != "none"
    if not (probe.has_audio or has_video):
        raise SpeechreadError("reader: neither audio nor video is used; enable `sound` or `picture`")
    systems = ["audio"] * probe.has_audio + ["lips"] * has_video + ["fused"] * (probe.has_audio and has_video)
    define = _apply_templates(templates, training_rows, probe, has_lexicon=bool(request.lexicon))

    noises = {"noises": ["all" if request.noise_dir else "speech_shaped"], "snrs": [6, -6]} if probe.has_audio else {}
    table = {"title": design.title}
    experiments = {design.name: {"split": design.name, "systems": ["guess", *systems], **noises, "table": table}}
    splits = {design.name: design.split}
    if identification := _design_identification(utterances, design):
        table = {
            "title": identification.title,
            "remark": "One recording session or microphone for each speaker makes identification easier.",
        }
        splits[identification.name] = identification.split
        experiments["identify"] = {"split": identification.name, "systems": systems, **noises, "table": table}
    # Unselected by default. None removes one that the corpus cannot support.
    optional: ConfigTree = dict.fromkeys(["identify", "verify", "features", "video_conditions", "confusion"])
    if verification := _design_verification(utterances, design):
        splits[verification.name], table = verification.split, {"title": verification.title}
        optional["verify"] = {"split": verification.name, "systems": systems, **noises, "table": table}
    if has_video:
        video_noises = noises | {"snrs": [0]} if noises else {}
        optional |= {"features": {"split": design.name}, "video_conditions": {"split": design.name, **video_noises}}
    if identification and probe.has_audio:
        phone_systems = ["mfcc_phone", *["eigenlips_mesh"] * has_video]
        optional["confusion"] = {"split": identification.name, "systems": phone_systems, **noises}
    reader = {"sound": probe.has_audio, "picture": probe.video_content, "test_corpus": request.test_corpus}
    shard_count = len({row.source for row in rows}) // (40 if has_video else 2000)
    return {
        "reader": reader | {"own_split": not (request.folds and rows[0].partition)},
        "shards": min(max(shard_count, 1), 8),
        "grammar": {"kind": "pattern" if len({len(row.words) for row in rows}) == 1 else "ngram"},
        "experiments": list(experiments),
        "define": merge_layers(define, {"splits": splits, "experiments": optional | experiments}),
    }


def _design_recognition(
    rows: list[CorpusRow], utterances: list[Utterance], request: ReaderRequest, mixed_speakers: bool
) -> ExperimentDesign:
    if request.folds and request.test_corpus:
        raise SpeechreadError("folds and test_corpus both define the test set; give only one of them")
    if request.folds == "speakers":
        if (speaker_count := len({utterance.speaker for utterance in utterances})) < 2:
            raise SpeechreadError("folds=speakers needs at least two speakers, and the corpus has one")
        split = {"kind": "speaker_out", "speakers": speaker_count, "refit": True}
        return ExperimentDesign("unseen", "each speaker left out in turn", split)
    if not request.folds and rows[0].partition:
        title = _describe_predefined_split(rows, utterances, request, mixed_speakers)
        train, dev, test = ([u for u in utterances if u.task == task] for task in ("train", "dev", "test"))
        # Without refitting, the tested model would not train on the speakers that are held out for development.
        split = {"kind": "given", "refit": not dev and compute_unseen_fraction(test, train) > 0}
        return ExperimentDesign("other" if request.test_corpus else "given", title, split)
    fold_count = request.folds or (5 if sum(len(row.words) for row in rows) < 5 * MIN_TEST_WORDS else 1)
    if fold_count > (max_count := len(rows) // 2):
        raise SpeechreadError(f"folds={fold_count} is too many for {len(rows)} utterances; give at most {max_count}")
    name = f"seen_{fold_count}_folds" if (request.folds or 1) > 1 else "seen"
    return ExperimentDesign(name, "speakers seen in training", _build_stratified_split(fold_count, len(rows)))


def _build_stratified_split(fold_count: int, utterance_count: int) -> ConfigTree:
    if fold_count == 1:
        return {"kind": "dealt", "hands": 5 if utterance_count < 10_000 else 10}
    return {"kind": "dealt", "hands": fold_count, "every_hand": True, "refit": True}


def _describe_predefined_split(
    rows: list[CorpusRow], utterances: list[Utterance], request: ReaderRequest, mixed_speakers: bool
) -> str:
    """Describe the test speakers. Reject a few training speakers among unseen ones, as a likely labeling error."""
    assert request.corpus
    if missing := [name for name in ("train", "test") if all(row.partition != name for row in rows)]:
        raise SpeechreadError(f"{request.corpus}: no row has split={missing[0]}; add such rows, or remove the column")
    train_locations = {
        u.speaker: row.source_location for row, u in zip(rows, utterances, strict=True) if u.task != "test"
    }
    test_locations = {
        u.speaker: row.source_location for row, u in zip(rows, utterances, strict=True) if u.task == "test"
    }
    train_counts = Counter(u.speaker for u in utterances if u.task != "test")
    test_counts = Counter(u.speaker for u in utterances if u.task == "test")
    seen_speakers = sorted(test_counts.keys() & train_counts.keys())
    nearly_unseen_count = sum(count for speaker, count in test_counts.items() if train_counts[speaker] <= count / 10)
    if seen_speakers and not mixed_speakers and nearly_unseen_count >= test_counts.total() / 2:
        remedy = "keep each speaker in one partition or, if this is intended, add reader='{mixed_speakers: true}'"
        errors = [
            f"{test_locations[speaker]}: test speaker {speaker} is also in training, at {train_locations[speaker]}"
            for speaker in seen_speakers
        ]
        raise_row_errors(request.corpus, [f"the test speakers are unseen, except for these; {remedy}", *errors])
    unseen_count = len(test_counts) - len(seen_speakers)
    speakers = f"{unseen_count} new speakers and {len(seen_speakers)} seen in training"
    speakers = "new speakers" if not seen_speakers else speakers if unseen_count else "speakers seen in training"
    return f"{request.test_corpus.name}, {speakers}" if request.test_corpus else f"the table's split, {speakers}"


def _design_identification(utterances: list[Utterance], design: ExperimentDesign) -> ExperimentDesign | None:
    """Design closed-set speaker identification, which needs every test speaker in training."""
    speakers = {utterance.speaker for utterance in utterances if utterance.task == "train"}
    if design.split["kind"] == "given" and len(speakers) > 1 and all(u.speaker in speakers for u in utterances):
        return ExperimentDesign(design.name, f"which of {len(speakers)} speakers", design.split)
    counts = [count for count in Counter(u.speaker for u in utterances).values() if count >= MIN_ENROLLMENT_UTTERANCES]
    if len(counts) < 2:
        return None
    fold_count = min(design.split["hands"], MIN_ENROLLMENT_UTTERANCES) if design.split.get("every_hand") else 1
    split = _build_stratified_split(fold_count, sum(counts)) | {"least_utterances": MIN_ENROLLMENT_UTTERANCES}
    return ExperimentDesign("identify", f"which of {len(counts)} speakers", split)


def _design_verification(utterances: list[Utterance], design: ExperimentDesign) -> ExperimentDesign | None:
    """Design speaker verification, which needs two test speakers who are not in training."""
    title = "verification of unseen speakers"
    tested, remaining = ({u.speaker for u in utterances if (u.task == "test") == side} for side in (True, False))
    if design.split["kind"] == "given" and len(tested) > 1 and len(remaining) > 2 and tested.isdisjoint(remaining):
        return ExperimentDesign(design.name, title, design.split)
    counts = Counter(u.speaker for u in utterances)
    speakers = sorted((name for name, count in counts.items() if count >= MIN_ENROLLMENT_UTTERANCES), key=hash_name)
    if len(speakers) < MIN_VERIFICATION_SPEAKERS:
        return None
    test_count, dev_count = max(2, len(speakers) // 4), max(min(2, len(speakers) - 4), len(speakers) // 6)
    lists = {"test": speakers[:test_count], "dev": speakers[test_count : test_count + dev_count]}
    return ExperimentDesign("verify", title, {"kind": "listed", "lists": [lists]})


def _apply_templates(
    templates: Iterable[tuple[str, ConfigTree]], rows: list[CorpusRow], probe: CorpusProbe, has_lexicon: bool
) -> ConfigTree:
    """Merge the `templates` that apply to the corpus, with the derived model sizes substituted."""
    conditions = {
        "always": True,
        "open_text": has_lexicon and probe.has_audio and len({len(row.words) for row in rows}) > 1,
        "short_utterances": probe.word_seconds * sum(len(row.words) for row in rows) / len(rows) < MIN_CMN_SECONDS,
        "no_audio": not probe.has_audio,
        "cropped_mouths": probe.video_content == "mouth",
    }
    values = _derive_model_sizes(rows, probe, has_lexicon) | {"$none": None}
    define: ConfigTree = {}
    for condition, template in templates:
        if conditions[condition]:
            define = merge_layers(define, _substitute_values(template, values))
    return define


def _substitute_values(template: ConfigTree, values: ConfigTree) -> ConfigTree:
    return {
        key: _substitute_values(child, values) if isinstance(child, dict) else values.get(str(child), child)
        for key, child in template.items()
    }


def _derive_model_sizes(rows: list[CorpusRow], probe: CorpusProbe, has_lexicon: bool) -> ConfigTree:
    word_counts = Counter(word for row in rows for word in row.words)
    grapheme_count = len({grapheme for word in word_counts for grapheme in split_graphemes(word)})
    rare_fraction = sum(count for count in word_counts.values() if count < 5) / word_counts.total()
    units: ConfigTree
    if has_lexicon or (rare_fraction > MAX_RARE_WORD_FRACTION and grapheme_count < len(word_counts) / 2):
        units, state_count = {"kind": "phones" if has_lexicon else "letters"}, 3 * grapheme_count
    else:
        states_per_word = min(max(round(probe.word_seconds / SECONDS_PER_STATE), 5), 30)
        has_word_times = all(row.timed_words for row in rows)
        units = {"kind": "words", "states": states_per_word, "seconds_per_state": 0.025 if has_word_times else None}
        state_count = states_per_word * len(word_counts)
    frames_per_state = 100 * probe.word_seconds * word_counts.total() / state_count
    return {
        "$units": units | {"pause": "SIL"},  # words are lowercased, so none has this name
        # For a system that estimates word times
        "$timed_units": units | {"pause": "SIL"} | ({"seconds_per_state": 0.025} if units["kind"] == "words" else {}),
        "$subword_kind": "phones" if has_lexicon else "letters",
        "$gaussians": 4 if frames_per_state < 2000 else 8 if frames_per_state < 8000 else 16,
        "$hours": min(max(round(10 * len(rows) * probe.utterance_seconds / 3600, 1), 0.2), 3),
    }
