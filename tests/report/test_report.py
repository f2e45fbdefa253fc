"""report.html, and the files for a paper."""

import csv
import re
import shutil
import subprocess
from urllib.parse import unquote

import cv2
import numpy as np
import pytest
from conftest import skip_or_fail
from known_hmm import WORDS as KNOWN_WORDS
from known_hmm import make_known_hmm
from report_page import ParsedPage, run_chromium
from scored_run import MOUTH_COLOR, SCRIPT_TAG, SPEAKERS, SYSTEMS, WORDS, write_mock_scores, write_mouth_tracks

from speechread.corpus.grammar import LoopGrammar
from speechread.features.front_end import FrontEnd, FrontEndSettings
from speechread.report import tracking_images
from speechread.report.formats import NumericCell, ReportTable, format_latex, format_markdown
from speechread.report.layout import TableLayout
from speechread.report.views import write_report
from speechread.results.system_scores import SystemScores
from speechread.runtime.warning_records import WarningRecord
from speechread.systems.gmm import GmmRecognizer, GmmSystem
from speechread.systems.store import save_recognizer

LAYOUT = TableLayout(title="<i>mine</i>", published=[{"system": "lips", "metric": "wer", "values": {"test": 41.5}}])
WARNINGS = [WarningRecord("no face", f"s2-{n}", f"s2-{n}: no face in {n} of 75 frames") for n in range(15)]
PLAIN_WARNING = "/my clips/<img src=x>.mpg: 3 damaged video packets were skipped"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out = tmp_path_factory.mktemp("a run #1")
    lines = [*(record.to_json() for record in WARNINGS), PLAIN_WARNING]
    (out / "log").write_text("".join(f"warning: {line}\nother output\n" for line in lines))
    tracks = {
        "mesh": [write_mouth_tracks(out / "tracks.npz", invalid_frame_counts={"s2": 3, "s10": 10}), out / "deleted.npz"]
    }
    directories = [
        write_mock_scores(out, name, recognize, logs=[out / "log"], tracks=tracks)
        for name, recognize in SYSTEMS.items()
    ]
    directories.append(
        write_mock_scores(out, "blind", lambda u, snr_db: [] if u.id == "007-a" else ["yes"], has_noise=False)
    )
    for directory in directories:
        (directory / "versions.json").write_text('{"numpy": "1.2.3"}')
    write_mock_scores(out, "stale", SYSTEMS["lips"], has_noise=False)
    write_report(out / "report.html", out / "tables", directories, {"new": LAYOUT}, "made_up", None)
    return out


@pytest.fixture(scope="module")
def chromium(out, tmp_path_factory):
    return lambda *arguments: run_chromium(
        shutil.copy(out / "report.html", tmp_path_factory.mktemp("copy")), *arguments
    )


def test_browser_renders_user_text_escaped(chromium):
    page = ParsedPage(chromium("--dump-dom"))
    assert all(name in page.texts or f"{name}\n" in page.texts for name in (*SPEAKERS, *WORDS, LAYOUT.title))
    assert PLAIN_WARNING in page.text
    assert not {"script", "i"} & {tag for tag, _ in page.elements}
    assert all(attributes["src"].startswith("data:image/") for _, attributes in page.elements if "src" in attributes)
    assert page.text.startswith("speechread: made_up")


def test_browser_renders_embedded_images(chromium, tmp_path):
    chromium(f"--screenshot={tmp_path / 'page.png'}", "--window-size=1200,4200")
    image = cv2.imread(str(tmp_path / "page.png"), cv2.IMREAD_COLOR_RGB).astype(int)
    assert (np.abs(image - MOUTH_COLOR).max(axis=2) < 20).sum() > 9 * 200 * 45  # nine strips, or as much as fits
    assert (np.abs(image - (255, 127, 14)).max(axis=2) < 10).sum() > 100  # the second curve's orange


def test_page_starts_with_scores_and_significance(out):
    text = ParsedPage((out / "report.html").read_text()).text
    headline = text[text.index("wer %") :]
    # The speakers agree, so these are Wilson's intervals for 240 words, with the critical value of t(9).
    assert headline.startswith(
        "wer % test in noise lips 33.3 [26.9, 40.5] (paper 41.5) 33.3 audio 16.7 [11.9, 22.8] 50.0"
    )
    assert "clean: fused is best, on the development set too. It is better than lips, blind; not shown to" in text
    assert "in noise: fused is best, on the development set too. It is better than lips, audio. Brackets" in text
    assert "over 10 speakers" in text


def test_page_lists_warnings_and_omitted_data(out):
    text = ParsedPage((out / "report.html").read_text()).text
    assert "17 warnings" in text
    assert "15 times: no face" in text and all(record.message in text for record in WARNINGS)
    assert PLAIN_WARNING in text and "007-a counts as errors for blind: no frame has the face" in text
    assert "new, stale: the code, settings or data behind these earlier scores have changed" in text
    assert "does not use 2 utterances: 2 by spare" in text
    assert "s2 4 0 70.0% s10 4 4 0.0%" in text
    assert "numpy 1.2.3" in text.replace("\xa0", " ")


def test_every_link_target_exists(out):
    page = ParsedPage((out / "report.html").read_text())
    anchors, links = (
        {attributes[key] for _, attributes in page.elements if key in attributes} for key in ("id", "href")
    )
    assert {link[1:] for link in links if link.startswith("#")} <= anchors
    files = [out / unquote(link) for link in links if not link.startswith(("#", "file:"))]
    assert "file:///a.wav#t=2.00,8.00" in links
    assert {file.suffix for file in files if file.is_file()} == {".csv", ".tex", ".pdf"}
    assert all(file.is_file() for file in files)
    assert (out / "tables/new.pdf").read_bytes().startswith(b"%PDF")


def test_csv_has_numeric_columns_and_escapes_formulas(out):
    def read_cells(name):
        with (out / "tables" / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))

    header, lips, *_ = read_cells("new/wer.csv")
    expected = {"test": 33.33, "test low": 26.86, "test high": 40.51, "test paper": 41.5}
    assert dict(zip(header[4:], map(float, lips[4:]), strict=True)) == pytest.approx(expected, abs=0.01)
    assert {"'=1+1", "'007", "'50%_&", "José", "李"} <= {row[0] for row in read_cells("new/wer.test.speakers.csv")}
    all_cells = [cell for path in out.glob("tables/**/*.csv") for row in read_cells(path) for cell in row]
    assert not [cell for cell in all_cells if re.match(r"[=+@-]", cell) and not re.fullmatch(r"-[\d.]+", cell)]


def test_latex_escapes_special_characters(out, tmp_path):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        skip_or_fail("pdflatex or pdftotext is not installed")
    names = ["50%&#", "[1pt]", "*a", "{a|b}", "\\input{x}", "$x$", "<script>", "a--b", "José"]
    table = ReportTable("", "a\n\\caption", ["name_^~", "n"], [[name, NumericCell(-1)] for name in names])
    table_paths = (out / f"tables/new/{name}.tex" for name in ("wer", "wer.test.snr", "wer.test.clean.pairs"))
    tabulars = "\n\n".join([format_latex(table), *(path.read_text() for path in table_paths)])
    (tmp_path / "paper.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}\n{tabulars}\n\\end{{document}}")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"], cwd=tmp_path, capture_output=True, check=True
    )
    pdf_text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, text=True)
    assert all(name in pdf_text for name in names[:-1])
    assert "fused" in pdf_text and "worse than the best" in pdf_text


def test_latex_marks_the_best_score_and_those_that_are_significantly_worse(out):
    rows = {line.split()[0]: line for line in (out / "tables/new/headline.tex").read_text().splitlines()}
    assert rows["fused"].count(r"\textbf") == 2 and "$^*$" not in rows["fused"]
    assert re.fullmatch(r"audio & 16.7 \[.*\] & 50.0\$\^\*\$ \\\\", rows["audio"])
    assert r"\textbf{16.7} \\" in (out / "tables/new/wer.test.snr.tex").read_text()


def test_markdown_escapes_special_characters():
    assert format_markdown(ReportTable("", "", ["a"], [["x|<b>*_y_z_"]])).splitlines()[-1] == r"| x\|\<b>\*\_y_z\_ |"


def test_many_test_sets_become_rows_and_are_compared_with_the_first(tmp_path):
    by_test_set = dict.fromkeys(["untouched", "dim", "moving"], SYSTEMS["audio"]) | {"covered": SYSTEMS["lips"]}
    directories = [write_mock_scores(tmp_path, name, by_test_set, test_sets=by_test_set) for name in ("lips", "fused")]
    write_report(tmp_path / "report.html", tmp_path / "tables", directories, {}, "", None)
    text = ParsedPage((tmp_path / "report.html").read_text()).text
    assert "wer % lips fused untouched 16.7 [11.9, 22.8] 16.7 [11.9, 22.8] untouched in noise 16.7 50.0" in text
    assert "lips: Compared with untouched, it is worse on covered; not shown to differ on dim, moving." in text
    assert "| covered_dev" in (tmp_path / "tables/new.md").read_text()


def test_eigenlips_are_the_stored_pca_components_in_image_orientation(tmp_path):
    top_half = np.repeat([1.0, -1.0], 12)[:, None]
    feature = {"name": "f", "feature": {"kind": "pixels", "tracker": "mesh", "columns": 6, "rows": 4}}
    front_ends = {"f": FrontEnd(FrontEndSettings.model_validate(feature))}
    system = GmmSystem.model_validate({"feature": "f", "transforms": [{"kind": "normalise"}, {"kind": "pca"}]})
    parameters = [{}, {"matrix": top_half, "offset": np.zeros(1)}]
    acceptor = LoopGrammar().build_acceptor(KNOWN_WORDS)
    recognizer = GmmRecognizer(system, front_ends, parameters, make_known_hmm(), {}, acceptor, 0.0)
    save_recognizer(tmp_path / "models/lips/final/model", recognizer)
    scores = SystemScores(write_mock_scores(tmp_path, "lips", SYSTEMS["lips"]))
    (jpeg,) = tracking_images.render_learned_eigenlips([scores]).values()
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)[:, :78]
    assert image[:15].min() > 200 and image[-15:].max() < 55


def test_synthetic_scores_are_labeled_in_every_output_file(tmp_path):
    directory = write_mock_scores(tmp_path, "audio", SYSTEMS["audio"], note="synthetic")
    write_report(tmp_path / "report.html", tmp_path / "tables", [directory], {}, SCRIPT_TAG, None)
    files = [tmp_path / "report.html", *tmp_path.glob("tables/new.[ms]*"), *tmp_path.glob("tables/new/*")]
    assert len(files) > 6
    assert all("synthetic data" in file.read_text() for file in files)
