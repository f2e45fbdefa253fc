"""The end of a run's console output, and its agreement with results.tsv, the report and `compare`."""

import subprocess
import sys

import pytest
from conftest import ROOT
from scored_run import SPEAKERS, SYSTEMS, make_mock_system, make_utterances, write_mock_scores

from speechread.report.compare import compare_scores
from speechread.report.layout import TableLayout
from speechread.report.summary import format_run_summary
from speechread.report.views import write_report
from speechread.results.system_scores import SystemScores
from speechread.runtime.warning_records import FORMAT_VARIABLE, WarningRecord, emit_warning, parse_warning


def render_console(out, directories, logs=(), layout=None):
    experiments = dict.fromkeys(directory.parent.name for directory in directories)
    layouts = dict.fromkeys(experiments, layout or TableLayout())
    write_report(out / "report.html", out / "tables", directories, layouts, "", None)
    tables = [out / "tables" / f"{name}.md" for name in experiments]
    return format_run_summary(out / "absent", logs, tables, out).splitlines()


def get_table_rows(lines):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| ")]


def test_summary_has_the_table_the_best_system_and_the_report_path(tmp_path):
    directories = [write_mock_scores(tmp_path, name, recognize) for name, recognize in SYSTEMS.items()]
    lines = render_console(tmp_path, directories, layout=TableLayout(remark="A remark."))
    assert get_table_rows(lines)[:2] == [["wer %", "test", "in noise"], ["lips", "33.3 [26.9, 40.5]", "33.3"]]
    assert "new: A remark." in lines
    assert lines[-6:-3] == [
        "95% intervals and tests are over 10 new speakers.",
        "clean: fused is best, but not significantly better than audio.",
        "in noise: fused is best, and significantly better than lips, audio.",
    ]
    assert lines[-1].endswith(str(tmp_path / "report.html"))


@pytest.mark.parametrize(("experiment_count", "row_count"), [(3, 6), (11, 11), (30, 28)])
def test_summary_length_is_bounded_with_many_experiments_and_warnings(tmp_path, experiment_count, row_count):
    log = tmp_path / "log"
    records = [WarningRecord(f"kind {n % 40}", f"clip{n}", f"clip{n} is damaged") for n in range(200)]
    log.write_text("".join(f"warning: {record.to_json()}\n" for record in records))
    directories = [
        write_mock_scores(tmp_path, name, SYSTEMS[name], f"e{index}", has_noise=False, note="synthetic")
        for index in range(experiment_count)
        for name in ("lips", "audio")
    ]
    lines = render_console(tmp_path, directories, [log], TableLayout(remark="A remark."))
    assert len(lines) <= 64  # with 6 more lines on the corpus, and Snakemake's own, a run stays within 80
    assert sum(line.startswith("|--") for line in lines) == 1
    assert len(get_table_rows(lines)) == 1 + row_count
    assert f"{experiment_count} experiments (synthetic data; not a measure of accuracy)" in lines
    assert "e0: A remark." in lines


@pytest.mark.parametrize(
    ("experiment", "speaker_count", "sample", "is_significant"),
    [("new", 3, "3 speakers", False), ("new", 1, "40 utterances", True), ("seen", 3, "120 utterances", True)],
)
def test_console_report_and_compare_use_the_same_sampling_unit_and_test(
    tmp_path, experiment, speaker_count, sample, is_significant
):
    test = make_utterances(SPEAKERS[:speaker_count], range(40))
    systems = {
        "a": make_mock_system(lambda u, _: 3),
        "b": make_mock_system(lambda u, _: 1 if u.speaker == SPEAKERS[0] else 3),
    }
    directories = [
        write_mock_scores(tmp_path, name, recognize, experiment, test, has_noise=False)
        for name, recognize in systems.items()
    ]
    console, page = "\n".join(render_console(tmp_path, directories)), (tmp_path / "report.html").read_text()
    (comparison,) = compare_scores([SystemScores(directory) for directory in directories])
    assert f"over {sample}" in page and f"over {sample}" in comparison.conclusion
    assert ("over utterances" in console) == ("utterances" in sample)
    claim = f"b is best, {'and' if is_significant else 'but not'} significantly better than a."
    assert claim in console
    assert f"b is best, on the development set too. It is {'better than' if is_significant else 'not shown'}" in page
    assert ("significantly better" in comparison.conclusion) == is_significant
    (row,) = (
        row for row in SystemScores(directories[1]).summary if (row["test_set"], row["metric"]) == ("test", "wer")
    )
    assert f"[{float(row['ci_low']):.1f}, {float(row['ci_high']):.1f}]" in console
    assert (float(row["ci_high"]) - float(row["ci_low"]) > 50) == ("speakers" in sample)


def test_error_rate_is_rounded_only_once(tmp_path):
    test = make_utterances(SPEAKERS[:1], range(33))  # 69 errors in 198 words are 34.848%
    systems = {"a": make_mock_system(lambda u, _: 2 + (u in test[:3])), "b": SYSTEMS["lips"]}
    directories = [
        write_mock_scores(tmp_path, name, recognize, test=test, has_noise=False) for name, recognize in systems.items()
    ]
    console = "\n".join(render_console(tmp_path, directories))
    page = (tmp_path / "report.html").read_text()
    assert "| 34.8 [" in console and page.count(">34.8") >= 4 and ">34.9" not in page


def test_decoding_failure_names_its_experiment_system_and_conditions(tmp_path):
    def recognize(utterance, snr_db):
        return [] if utterance.id == "s2-a" and snr_db != 6 else list(utterance.words)

    directory = write_mock_scores(tmp_path, "audio", recognize)
    expected = (
        "s2-a counts as errors for audio: no frame has the face "
        "(experiment new; system audio; conditions test clean, test hum 0 dB)"
    )
    assert [line for line in render_console(tmp_path, [directory]) if "s2-a" in line] == [f"warning: {expected}"]
    assert (directory / "faults.txt").read_text() == f"{expected}\n"
    assert expected in (tmp_path / "report.html").read_text()
    assert f'counts as errors,s2-a,"{expected}"' in (tmp_path / "tables/faults.csv").read_text()


def test_warnings_of_one_kind_are_grouped_on_one_line(tmp_path):
    log, clips = tmp_path / "log", [f"s2-{n}" for n in range(15)]
    records = [WarningRecord("no face in some frames", clip, f"{clip}: no face in 3 of 75 frames") for clip in clips]
    log.write_text("".join(f"warning: {record.to_json()}\nother output\n" for record in records))
    directories = [
        write_mock_scores(tmp_path, name, SYSTEMS[name], has_noise=False, logs=[log]) for name in ("lips", "fused")
    ]
    assert render_console(tmp_path, directories, [log, log])[1:3] == [
        "Warnings: 15. The report lists each.",
        f"warning: 15 times, no face in some frames: {', '.join(clips)} (experiment new; systems lips, fused)",
    ]


def test_warning_round_trips_as_json_and_is_plain_text_by_default(monkeypatch, capsys):
    record = WarningRecord("is cut short", "/a: b/李\n.mp4", "李 is cut short", condition="dim")
    monkeypatch.delenv(FORMAT_VARIABLE, raising=False)
    emit_warning(record)
    monkeypatch.setenv(FORMAT_VARIABLE, "json")
    emit_warning(record)
    plain_line, json_line = capsys.readouterr().err.splitlines()
    assert plain_line == "warning: 李 is cut short"
    assert parse_warning(json_line) == record


def test_summary_imports_no_numerical_library():
    program = "import sys, speechread.report.summary; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not modules & {"numpy", "pandas", "scipy", "matplotlib", "cv2"}


def test_score_step_and_compare_do_not_import_pandas():
    program = "import sys, steps.score, steps.collect_results, speechread.report.compare; print(*sys.modules)"
    assert "pandas" not in subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
