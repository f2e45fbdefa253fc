"""A decoding job copies the outcomes of unchanged utterances, and gives the same file as a first run."""

from dataclasses import replace

import pytest
from test_multistream import train_on_synthetic_streams

from speechread.evaluation.evaluate import EvaluationInputs, evaluate_system
from speechread.evaluation.outcome_cache import OutcomeCache
from speechread.evaluation.trials import TrialSettings
from speechread.runtime.warning_records import log_warning
from speechread.scoring.outcomes import write_outcomes


class DecodingJob:
    def __init__(self, directory, monkeypatch):
        monkeypatch.chdir(directory)
        self.path = directory / "outcomes.jsonl"
        self.recognizer, self.samples = train_on_synthetic_streams(0.4, sample_count=16, weights=(1,), rises=(1,))
        transcribe_utterance, self.should_warn = self.recognizer.transcribe_utterance, False

        def count_and_transcribe(streams):
            self.decoded_count += 1
            if self.should_warn:
                log_warning("is unusual", "a clip")
            return transcribe_utterance(streams)

        monkeypatch.setattr(self.recognizer, "transcribe_utterance", count_and_transcribe)

    def run(self, job_key="key", patterns=("*.jsonl",)):
        """Return the number of decoded utterances, and the output."""
        self.decoded_count = 0
        inputs = EvaluationInputs(TrialSettings(), [], {}, cache=OutcomeCache(job_key, patterns))
        outcomes = evaluate_system(inputs, self.recognizer, self.samples[:3], self.recognizer, self.samples[3:])
        write_outcomes(self.path, outcomes)
        return self.decoded_count, self.path.read_bytes()


@pytest.fixture
def job(tmp_path, monkeypatch):
    return DecodingJob(tmp_path, monkeypatch)


def test_only_changed_labels_and_features_are_decoded(job):
    count, content = job.run()
    assert count == 8 and job.run() == (0, content)
    relabelled, other = job.samples[4], job.samples[6]
    job.samples[4] = replace(relabelled, utterance=replace(relabelled.utterance, words=other.utterance.words[:1]))
    job.samples[1] = replace(job.samples[1], source=other.streams)
    count, changed = job.run()
    assert count == 2 and changed != content and job.run(patterns=()) == (8, changed)
    assert job.run("another model")[0] == 8


@pytest.mark.parametrize(("old", "new", "count"), [(b'"hypothesis":["', b'"hypothesis":["x', 1), (b"{", b"", 8)])
def test_damaged_outcomes_are_decoded_again(job, old, new, count):
    _, content = job.run()
    job.path.write_bytes(content.replace(old, new, 1))
    assert job.run() == (count, content)


def test_warnings_are_repeated(job, capsys):
    job.should_warn = True
    assert job.run()[0] == job.run()[0] == 8
    assert capsys.readouterr().err.count("is unusual") == 16
