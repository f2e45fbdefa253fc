"""Mock score directories with known errors. The speakers and words need escaping in HTML, CSV or LaTeX."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from speechread.corpus.data_dir import write_data_dir
from speechread.corpus.utterance import Recording, Utterance
from speechread.results.score_directory import ScoringSettings, write_scores
from speechread.results.sources import FoldSources, ScoreSources
from speechread.scoring.outcomes import Outcome, write_outcomes
from speechread.tracking.patches import PatchEncoder
from speechread.tracking.store import write_tracks
from speechread.tracking.track import Track

SCRIPT_TAG = "<script>document.title='run'</script>"
SPEAKERS = (SCRIPT_TAG, "=1+1", "50%_&", "007", "José", "李", "{a|b}", "[x]\\", "s2", "s10")
WORDS = ("=2+2", "<b>", "$x^$", "да", "(no)", "yes")
MOUTH_COLOR = (250, 0, 250)
SNRS = (6.0, 0.0)


def make_utterances(speakers, names, words=WORDS):
    """Make an utterance of `words` for each of `speakers` and each of `names`."""
    keys = [(f"{speaker}-{name}", speaker) for speaker in speakers for name in names]
    return [Utterance(key, speaker, Recording(key, Path("/a.wav"), None), 2, 8, words) for key, speaker in keys]


def make_mock_system(count_errors):
    """Make a recognize(utterance, snr_db) that substitutes the first `count_errors(utterance, snr_db)` words."""

    def recognize(utterance, snr_db):
        error_count = count_errors(utterance, snr_db)
        return ["oops"] * error_count + list(utterance.words[error_count:])

    return recognize


SYSTEMS = {
    "lips": make_mock_system(lambda utterance, snr_db: 2),
    "audio": make_mock_system(lambda utterance, snr_db: {None: 1, 6: 1, 0: 5}[snr_db]),
    "fused": make_mock_system(lambda utterance, snr_db: int(utterance.speaker != "s2") if snr_db is None else 1),
}


def write_mock_scores(
    out,
    system,
    recognize,
    experiment="new",
    test=None,
    test_sets=("test",),
    noise_file=None,
    has_noise=True,
    note="",
    tracks=None,
    logs=(),
    **settings,
):
    """Score `recognize`, a mock system or a dict of them by test set, and return its score directory in `out`.

    Only the `experiment` named `new` has disjoint training and test speakers. The `system` named `lips` is video-only.
    `settings` are further fields of `ScoringSettings`.
    """
    partitions = {
        "train": make_utterances(["trainer"] if experiment == "new" else SPEAKERS, "t"),
        "dev": make_utterances(SPEAKERS, "d"),
        "test": test or make_utterances(SPEAKERS, "abcd"),
    }
    split = out / "splits" / experiment
    for partition, utterances in partitions.items():
        write_data_dir(split / partition, utterances)
    write_data_dir(out / "data", [*chain(*partitions.values()), *make_utterances(["spare"], "xy")])
    snrs = SNRS if has_noise and system != "lips" else ()
    trials = [(u, name, snr_db) for name in ("dev", "test") for u in partitions[name] for snr_db in (None, *snrs)]
    outcomes = {name: [out / "decode" / experiment / system / name] for name in test_sets}
    for name, (path,) in outcomes.items():
        mock_system = recognize[name] if isinstance(recognize, dict) else recognize
        write_outcomes(path, (_make_outcome(mock_system, *trial) for trial in trials))
    config = {f"define.experiments.{experiment}": {"noises": ["hum"] * has_noise}, "noises:any": {"hum": noise_file}}
    notes = {name: dict.fromkeys(["clean", *["hum"] * bool(snrs)], note) for name in test_sets}
    folds = [FoldSources(test_set=name, name="1", split=split, models=out / "models" / system) for name in test_sets]
    sources = ScoreSources(data=out / "data", folds=folds, tracks=tracks or {})
    scoring = ScoringSettings(
        experiment=experiment, system=system, outcomes=outcomes, notes=notes, config=config, **settings
    )
    directory = out / "scores" / experiment / system
    write_scores(directory, scoring, sources, logs)
    return directory


def _make_outcome(recognize, utterance, partition, snr_db):
    hypothesis = recognize(utterance, snr_db)
    starts = [utterance.start + 0.5 * index for index in range(len(hypothesis))]
    trial = utterance.id, utterance.speaker, partition, "clean" if snr_db is None else "hum", snr_db
    failure = "" if hypothesis else "no frame has the face"
    return Outcome(*trial, "sentence", list(utterance.words), hypothesis, failure, [(t, t + 0.4) for t in starts])


def write_mouth_tracks(path, invalid_frame_counts):
    """Write a 10-frame track for each test utterance to `path`; `invalid_frame_counts` is by speaker."""
    encoder, image = PatchEncoder(), np.full((96, 96, 3), MOUTH_COLOR, np.uint8)
    for _ in range(10):
        encoder.add_frame(image, np.array([48.0, 48.0]), 100)
    times = np.arange(10) / 25
    track = Track(times, times >= 0, np.full((10, 2), 48.0), 0 * times, 0 * times + 100, encoder.build_patches())
    utterances = make_utterances(SPEAKERS, "abcd")
    write_tracks(
        path,
        ((u.id, replace(track, valid=np.arange(10) >= invalid_frame_counts.get(u.speaker, 0))) for u in utterances),
    )
    return path
