"""Systems' counts under the report's audio conditions, which pool the noises."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report.formats import format_count
from speechread.results.system_scores import SystemScores
from speechread.scoring.comparison import MEAN, MetricCounts, pool_counts
from speechread.scoring.intervals import SamplingUnit, select_unit
from speechread.scoring.metrics import is_dev

CountsBySystem = dict[str, MetricCounts]


def list_test_sets(systems: Sequence[SystemScores], metric: str) -> list[str]:
    """List the test sets on which any of `systems` has `metric`, without the development sets."""
    return list(dict.fromkeys(name for system in systems for name in system.load_counts(metric) if not is_dev(name)))


def pool_conditions(
    systems: Sequence[SystemScores], metric: str, test_set: str, is_by_snr: bool = False
) -> dict[str, CountsBySystem]:
    """Return counts by audio condition and system. A system that lacks some of a condition's noises is omitted.

    A condition is `CLEAN`, an effect chain, or `MEAN` for all noises; with `is_by_snr`, each SNR replaces `MEAN`.
    """
    tested = [counts for system in systems if (counts := system.load_counts(metric).get(test_set))]
    groups = defaultdict(list)
    for noise, snr_db in dict.fromkeys(condition for system in tested for condition in system.by_condition):
        groups[(snr_db if is_by_snr else MEAN) if snr_db else noise].append((noise, snr_db))
    pooled = {}
    for name, conditions in groups.items():
        by_system = {system.name: list(filter(None, map(system.get_counts, conditions))) for system in tested}
        pooled[name] = {key: pool_counts(counts) for key, counts in by_system.items() if len(counts) == len(conditions)}
    return pooled


def iter_test_conditions(systems: Sequence[SystemScores], metric: str) -> Iterator[tuple[str, str, CountsBySystem]]:
    """Yield each test set and audio condition of `systems`, with their counts of `metric`."""
    for test_set in list_test_sets(systems, metric):
        for condition, counts in pool_conditions(systems, metric, test_set).items():
            if counts:
                yield test_set, condition, counts


def describe_test_condition(test_set: str, condition: str) -> str:
    """Describe `test_set` under the audio `condition`, for a caption."""
    return f"{test_set}, {'in noise' if condition == MEAN else condition}"


def format_subject(test_set: str, condition: str) -> str:
    """Shorten `describe_test_condition`, for the start of a sentence."""
    is_test_set_enough = condition == CLEAN and test_set != "test"
    return test_set if is_test_set_enough else describe_test_condition(test_set, condition).removeprefix("test, ")


def describe_sample(system: SystemScores, counts: MetricCounts) -> tuple[SamplingUnit, str]:
    """Return the sampling unit for the `counts` of `system`, and the number of units as text."""
    unit = select_unit(system.metadata.new_speakers, counts.speakers)
    speakers = format_count(len(set(counts.speakers)), "speaker")
    return unit, speakers if unit == "speaker" else f"{format_count(len(counts.utterances), 'utterance')} of {speakers}"
