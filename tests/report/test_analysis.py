"""Variants, sweeps, seeds and error analysis, in a report of a dozen systems and in `compare`."""

import csv
import html
import json
import re
import statistics
import tarfile

import pytest
from conftest import ROOT
from report_page import ParsedPage, run_chromium
from scored_run import SPEAKERS, make_mock_system, make_utterances, write_mock_scores, write_mouth_tracks
from workflow import run_speechread

from speechread import load_results
from speechread.config.variants import SystemVariant
from speechread.errors import SpeechreadError
from speechread.files import write_lines, write_tsv
from speechread.report.across_runs import report_runs
from speechread.report.compare import compare_scores
from speechread.report.figures import get_line_style
from speechread.report.headline import Headline
from speechread.report.headline_table import format_headlines
from speechread.report.sweep_plots import assign_positions
from speechread.report.views import write_report
from speechread.results.columns import write_columns
from speechread.results.score_directory import RESULT_COLUMNS, gather_results
from speechread.results.seed_averages import load_scores
from speechread.scoring.phone_confusions import build_phone_confusion_rows

WORDS = ("bat", "sun", "fan", "two", "go", "lay")
TEST = make_utterances(SPEAKERS, "abcd", WORDS)
LEXICON = ["bat b ae t", "sun s ah n", "fan f ae n", "two t uw", "go g ow", "lay l ey", "oops p ae t"]
# A pronunciation that completes ARPAbet's 39 phones, for a confusion matrix of full width.
LEXICON[5] += " aa ao aw ay ch d dh eh er hh ih iy jh k m ng oy r sh th uh v w y z zh"
FEMALE_SPEAKERS = SPEAKERS[:4]
LONG_NAME = "smoothed_rotation_corrected_dct_with_a_long_name"


def make_constant_system(error_count):
    return make_mock_system(lambda utterance, snr_db: error_count)


def write_run(out, systems):
    """Score `systems`, which map names to a mock system and its variant, and write results.tsv."""
    write_lines(out / "lexicon.txt", LEXICON)
    write_columns(out / "columns.tsv", {"gender": {u.id: "fm"[u.speaker not in FEMALE_SPEAKERS] for u in TEST}})
    settings = {"lexicon": out / "lexicon.txt", "columns": out / "columns.tsv", "test": TEST}
    settings["tracks"] = {"mesh": [write_mouth_tracks(out / "tracks.npz", {})]}
    directories = [write_mock_scores(out, name, system, variant=v, **settings) for name, (system, v) in systems.items()]
    write_tsv(out / "results.tsv", RESULT_COLUMNS, gather_results(directories))
    return directories


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {cells[0]: row for row in csv.DictReader(file) if (cells := list(row.values()))}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    systems = {"lips": (make_constant_system(3), None), "audio": (make_constant_system(0), None)}
    for size, error_count in {"12": 1, "2": 5, "4": 4, "8": 3, "6": 3, "100": 2}.items():
        variant = SystemVariant(origin="mine", suffix=f"-{size}", parameters={"size": size}, baselines=("base", "lips"))
        systems[f"mine-{size}"] = make_constant_system(error_count), variant
    female_only = make_mock_system(lambda u, snr_db: 1 if u.speaker in FEMALE_SPEAKERS else 3)
    systems[LONG_NAME] = female_only, SystemVariant(origin=LONG_NAME, baselines=("lips",))
    systems["orphan"] = make_constant_system(2), SystemVariant(origin="orphan", baselines=("early",))
    for name, error_counts in {"stable": (2, 2, 2), "unstable": (0, 1, 5)}.items():
        for seed, error_count in enumerate(error_counts):
            variant = SystemVariant(origin=name, seed=seed, baselines=("lips",))
            systems[f"{name}-seed{seed}"] = make_constant_system(error_count), variant
    write_report(out / "report.html", out / "tables", write_run(out, systems), {}, "dozen", None)
    return out


def test_headline_judges_each_variant_against_its_nearest_scored_baseline(out):
    text = ParsedPage((out / "report.html").read_text()).text.partition("Brackets are")[0]
    for name, difference, verdict in [
        ("mine-12", "-33.3", "better"),
        ("mine-2", r"\+33.3", "worse"),
        ("mine-8", r"\+0.0", "not"),
    ]:
        assert re.search(rf"{name} lips {difference} \[[^]]*\] {verdict}", text)
    assert "To judge orphan, add early to the systems." in text
    console = format_headlines([Headline.model_validate_json((out / "tables/new/headline.json").read_bytes())])
    assert any(line.startswith("clean, against lips: mine-12 (-33.3), ") for line in console)


def test_seeds_give_a_mean_and_a_deviation_that_the_test_includes(out):
    row = read_rows(out / "tables/new/headline.csv")["unstable"]
    scores = [100 * count / 6 for count in (0, 1, 5)]
    assert float(row["test"]) == pytest.approx(statistics.mean(scores), abs=1e-3)
    for column in ("test deviation", "in noise deviation"):
        assert float(row[column]) == pytest.approx(statistics.stdev(scores), abs=1e-3)
    verdicts = read_rows(out / "tables/new/wer.test.clean.variants.csv")
    assert verdicts["stable"]["difference"] == verdicts["unstable"]["difference"]
    assert (verdicts["stable"]["verdict"], verdicts["unstable"]["verdict"]) == ("better", "not shown to differ")
    (report,) = compare_scores([load_scores(out / "scores/new" / name) for name in ("lips", "unstable")])
    assert "not significantly different: 33.33 against 50.00" in report.conclusion


def test_sweep_is_plotted_in_numeric_order_with_its_baseline(out):
    texts = re.findall(r">([^<]+)</text>", (out / "tables/new.mine.sweep.size.svg").read_text())
    assert texts[:7] == ["2", "4", "6", "8", "12", "100", "size"]
    assert {"new: mine, by its setting size", "lips, test", "dev"} <= set(texts)
    assert assign_positions(["hann", "2", "hann"]) == {"hann": 0, "2": 1}


def test_a_dozen_lines_differ_in_color():
    assert len({get_line_style(index)["color"] for index in range(12)}) == 12


def test_scores_are_grouped_by_an_extra_column(out):
    rows = read_rows(out / "tables/new/wer.test.clean.by_gender.csv")
    assert [rows[name][value] for name in ("speakers", LONG_NAME) for value in "fm"] == ["4", "6", "16.6667", "50"]
    result = run_speechread("compare", "lips", LONG_NAME, "--by", "Gender", "--by", "utterance", cwd=out / "scores/new")
    assert re.search("Where Gender is f, significantly better in 3 of 3 .* over 16 utterances", result.stdout)
    assert "Where Gender is m, significantly better in none" in result.stdout
    with pytest.raises(SpeechreadError, match="unknown column 'gendre'; the nearest is 'gender'"):
        compare_scores([load_scores(out / "scores/new/lips")], column="gendre")


def test_errors_are_listed_by_word_and_by_slot(out):
    words = read_rows(out / "tables/new/errors.test.clean.words.csv")
    assert [words[word][LONG_NAME] for word in WORDS] == ["100", "60", "60", "0", "0", "0"]
    slots = read_rows(out / "tables/new/errors.test.mean.slots.csv")
    assert list(slots[LONG_NAME].values())[1:] == ["100", "60", "60", "0", "0", "0"]


def test_phone_and_viseme_confusions_follow_from_the_lexicon_in_noise_too(out):
    # bat becomes "p ae t" in 40 utterances at two SNRs: a phone error, not a viseme error. The m of lay adds 80.
    assert read_rows(out / "tables/new/mine-12.test.phones.mean.csv")["p"]["b"] == "80"
    assert read_rows(out / "tables/new/mine-12.test.visemes.mean.csv")["p/b/m"]["p/b/m"] == "160"


def test_lexicon_in_another_phone_set_gives_no_visemes():
    row = {"test_set": "test", "noise": "clean", "snr_db": "", "of": "word", "count": "2"}
    rows = build_phone_confusion_rows([row | {"reference": "да", "hypothesis": "<none>"}], {"да": (("d", "ä"),)})
    assert [(row["of"], row["reference"], row["hypothesis"]) for row in rows] == [("phone", p, "<none>") for p in "dä"]


def test_differing_utterances_are_listed(out):
    systems = [load_scores(out / "scores/new" / name) for name in ("lips", LONG_NAME)]
    _, listing = compare_scores(systems, list_differences=True)
    assert {row[0] for row in listing.table.rows} == {u.id for u in TEST if u.speaker in FEMALE_SPEAKERS}
    assert "48 hypotheses differ; it has fewer errors in 48, and more in 0" in listing.conclusion
    assert len(read_rows(out / f"tables/new/{LONG_NAME}.lips.differences.csv")) == 16


def test_each_worst_utterance_has_a_mouth_strip_and_a_link(out):
    elements = [attributes for _, attributes in ParsedPage((out / "report.html").read_text()).elements]
    assert sum(attributes.get("class") == "strip" for attributes in elements) == 10 * 5  # two systems make no error
    assert sum(attributes.get("href", "").startswith("file:///a.wav#t=") for attributes in elements) == 10 * 5


def test_page_does_not_overflow_at_1200_or_400_pixels(out, tmp_path):
    # Frames set the widths, since Chromium's window cannot be as narrow as a phone.
    page = re.sub("<meta http-equiv[^>]*>", "", (out / "report.html").read_text()).replace("<details", "<details open")
    frames = "".join(f'<iframe width={w} height=90000 srcdoc="{html.escape(page)}"></iframe>' for w in (1200, 400))
    script = """
        const findOverflow = frame => [...frame.contentDocument.querySelectorAll("html, .card, .scroll, nav div")]
            .filter(element => element.scrollWidth > element.clientWidth)
            .map(element => element.matches("section .scroll") ? "table" : element.textContent.slice(0, 60));
        onload = () => document.body.textContent = JSON.stringify([...document.body.children].map(findOverflow));
    """
    (tmp_path / "frames.html").write_text(f"<meta charset=utf-8><script>{script}</script>{frames}")
    wide, narrow = json.loads(re.search("<body>(.*)</body>", run_chromium(tmp_path / "frames.html", "--dump-dom"))[1])
    assert wide == []
    assert set(narrow) == {"table"}  # only matrices and listings below the headline scroll, within their own box


def test_report_selects_and_labels_systems_across_runs(out, tmp_path):
    write_run(tmp_path / "second", {"lips": (make_constant_system(1), None)})
    runs = [f"old={out}", str(tmp_path / "second")]
    selection = ["--system", "second:lips=Ours / <new>", "--system", "old:lips=Baseline", "--system", "mine=DCT"]
    result = run_speechread("report", *runs, *selection, "--baseline", "Baseline", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    tables = tmp_path / "report/tables/new"
    assert list(read_rows(tables / "headline.csv"))[:3] == ["Ours / <new>", "Baseline", "DCT-12"]
    assert read_rows(tables / "wer.test.clean.variants.csv")["Ours / <new>"]["verdict"] == "better"
    assert all(path.is_file() for path in tables.iterdir())
    report_runs(runs, tmp_path / "report", ["lips"])
    assert list(read_rows(tables / "headline.csv")) == ["old:lips", "second:lips"]
    with pytest.raises(SpeechreadError, match="is not an unmodified output"):
        report_runs(runs, tmp_path / "second")


def test_report_rejects_runs_with_different_test_sets(out, tmp_path):
    directory = write_mock_scores(tmp_path / "other", "lips", make_constant_system(1), test=TEST[1:])
    write_tsv(tmp_path / "other/results.tsv", RESULT_COLUMNS, gather_results([directory]))
    with pytest.raises(SpeechreadError, match="the test sets differ"):
        report_runs([str(out), str(tmp_path / "other")], tmp_path / "report", ["lips"])


def test_results_of_the_first_release_open_in_report_and_load_results(tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/format_1/out.tar.xz") as archive:
        archive.extractall(tmp_path)
    report_runs([str(tmp_path / "out")], tmp_path / "report", baseline="lips")
    stored = load_results(tmp_path / "out").query("(experiment == 'seen') & (test_set == 'test') & (metric == 'wer')")
    rows = read_rows(tmp_path / "report/tables/seen/headline.csv")
    expected = dict(stored.query("noise == 'clean'")[["system", "value"]].to_numpy())
    assert {name: float(row["test"]) for name, row in rows.items()} == pytest.approx(expected, abs=0.01)
