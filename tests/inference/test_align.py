"""`speechread align` and `Model.align`, on chirps with known times. Praat itself reads the TextGrids."""

import shutil
from pathlib import Path

import numpy as np
import parselmouth
import pytest
from parselmouth.praat import call
from tone_language import WORD_CHIRPS, WORDS, sample_sentences, save_tone_model, synthesize_speech
from typer.testing import CliRunner

from speechread import Model
from speechread.cli.app import app
from speechread.corpus.ctm import parse_ctm_entry
from speechread.corpus.grammar import LoopGrammar, SlotGrammar
from speechread.corpus.textgrid import format_textgrid
from speechread.corpus.utterance import Recording, TimedWord, Utterance
from speechread.errors import SpeechreadError
from speechread.features.front_end import FrontEnd, FrontEndSettings, UtteranceFeatures
from speechread.features.mfcc import Mfcc
from speechread.files import write_lines
from speechread.media.audio import quantize_waveform, write_wav
from speechread.systems.gmm import GmmSystem
from speechread.systems.store import save_recognizer
from speechread.systems.system import TrainingData

TOLERANCE_SECONDS = 0.045
SENTENCE = ["up", "high", "down"]
# In the second language, each chirp is a phone.
LEXICON = {
    "ab": (("up", "down"),),
    "ba": (("down", "up"),),
    "cab": (("high", "up", "down"),),
    "bdc": (("down", "<low>", "high"),),
    "da": (("<low>", "up"),),
}


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("align")
    save_tone_model(directory / "model", SlotGrammar(slots=[WORDS] * 3), Mfcc())
    return directory


@pytest.fixture
def project(source_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(source_directory, tmp_path / "project"))


def write_clip(name, sentences=(SENTENCE,), silence_durations=(0.5, 0.6)):
    waveform, words = synthesize_speech(sentences, silence_durations, np.random.default_rng(3))
    Path(name).parent.mkdir(exist_ok=True)
    write_wav(Path(name), waveform)
    return words


def run_align(*lines, options=()):
    Path("clips.csv").write_text("\n".join(lines), "utf-8")
    arguments = ["align", "--model", "model", "--out", "out", *options, "clips.csv"]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def read_tiers(path):
    """Read the labelled intervals by tier name, and check that each tier covers the TextGrid without a gap."""
    textgrid, tiers = parselmouth.read(str(path)), {}
    for tier in range(1, call(textgrid, "Get number of tiers") + 1):
        queries = ("Get label of interval", "Get start time of interval", "Get end time of interval")
        numbers = range(1, call(textgrid, "Get number of intervals", tier) + 1)
        intervals = [TimedWord(*(call(textgrid, query, tier, number) for query in queries)) for number in numbers]
        assert [*(item.start for item in intervals), textgrid.xmax] == [0, *(item.end for item in intervals)]
        assert all(item.start < item.end for item in intervals)
        tiers[call(textgrid, "Get tier name", tier)] = [item for item in intervals if item.word]
    return tiers


def read_ctm(path):
    entries = [(line.split()[0], parse_ctm_entry(line.split(maxsplit=1)[1])) for line in path.read_text().splitlines()]
    return [key for key, _ in entries], [
        TimedWord(word, start, start + duration) for _, (word, start, duration) in entries
    ]


def assert_times_match(actual, expected, tolerance=TOLERANCE_SECONDS):
    assert [item.word for item in actual] == [item.word for item in expected]
    actual_times, expected_times = ([(item.start, item.end) for item in items] for items in (actual, expected))
    np.testing.assert_allclose(actual_times, expected_times, atol=tolerance)


def test_textgrid_ctm_and_python_agree_with_the_true_times(project):
    expected = write_clip("take 1.wav")
    result = run_align("file,text", 'take 1.wav,"""Up, high;  DOWN!"""')
    assert result.exit_code == 0 and "aligned 1 of 1 clips" in result.stdout and "--lexicon" in result.stderr
    assert sorted(path.name for path in Path("out").iterdir()) == ["take 1.TextGrid", "words.ctm"]
    (words,) = read_tiers("out/take 1.TextGrid").values()
    assert_times_match(words, expected)
    assert parselmouth.read("out/take 1.TextGrid").xmax == pytest.approx(2.0)
    keys, ctm_words = read_ctm(Path("out/words.ctm"))
    assert keys == ["take_1"] * 3
    assert_times_match(ctm_words, words, 0.0011)
    assert_times_match(Model("model").align("take 1.wav", "up high down").words, words, 0.0001)


def test_praat_reads_quotes_and_unicode_as_text(tmp_path):
    tiers = {'Zoë "Z" - words': [TimedWord('"', 0, 0.5), TimedWord('a"b"!中\\', 0.5, 1)], "empty": []}
    write_lines(tmp_path / "a.TextGrid", format_textgrid(tiers, 1.5))
    assert read_tiers(tmp_path / "a.TextGrid") == tiers


def test_equal_stems_get_separate_files(project):
    names = ["a/take.wav", "b/take.wav", "b/take.wave", "b/other.wav"]
    expected = [write_clip(name, silence_durations=(0.3 + 0.2 * index, 0.5)) for index, name in enumerate(names)]
    run_align("file,text", *(f"{name},up high down" for name in names))
    for name, words in zip(["a/take", "b/take.wav", "b/take.wave", "b/other"], expected, strict=True):
        assert_times_match(read_tiers(f"out/{name}.TextGrid")["words"], words)
    assert len(set(read_ctm(Path("out/words.ctm"))[0])) == 4


def test_long_recording_is_aligned_across_windows_and_silences(project):
    rng = np.random.default_rng(4)
    # The second part is 36 s of speech with no pause.
    sentences = [*sample_sentences(25, rng), WORDS * 30, *sample_sentences(2, rng)]
    expected = write_clip("long.wav", sentences, [*rng.uniform(0.4, 2, 26), 65, 1, 40])
    text = " ".join(word.word for word in expected)
    assert_times_match(Model("model").align("long.wav", text).words, expected, 0.08)
    with pytest.raises(SpeechreadError, match="text is too long"):
        Model("model").align("long.wav", text + " up" * 400)


def test_rows_of_one_clip_share_a_textgrid_with_a_tier_for_each_speaker(project):
    expected = write_clip("talk.wav", [SENTENCE, ["down"] * 1, SENTENCE], [0.5, 1, 1, 0.5])
    rows = ["talk.wav,A,up high down,3.2,5", "talk.wav,B,down,1.9,3.2", "talk.wav,A,up high down,0,1.9"]
    run_align("file,speaker,text,start,end", *rows)
    tiers = read_tiers("out/talk.TextGrid")
    assert_times_match(tiers["A - words"], expected[:3] + expected[4:])
    assert_times_match(tiers["B - words"], expected[3:4], 0.1)


def test_audio_column_replaces_the_audio_of_the_file(project):
    write_clip("camera.wav", [[]], (1, 1))
    expected = write_clip("microphone.wav")
    run_align("file,audio,text", "camera.wav,microphone.wav,up high down")
    assert_times_match(read_tiers("out/camera.TextGrid")["words"], expected)


def test_unknown_word_gets_the_time_between_its_neighbors(project, monkeypatch):
    monkeypatch.setitem(WORD_CHIRPS, "new", (900, 2600))
    expected = write_clip("a.wav", [["high", "new", "down"]])
    result = run_align("file,text", "a.wav,high new down")
    assert result.exit_code == 0 and "clips.csv:2: the model has no HMM for 'new'" in result.stderr
    assert_times_match(read_tiers("out/a.TextGrid")["words"], expected, 0.1)


def test_text_of_another_clip_gives_a_warning(project):
    for name in "ab":
        write_clip(f"{name}.wav")
    result = run_align("file,text", "a.wav,up high down", "b.wav,high down <low>")
    assert result.stderr.count("fits little better") == 1 and "clips.csv:3: the text fits" in result.stderr


def test_empty_text_gives_a_warning_and_an_empty_tier(project):
    write_clip("a.wav")
    assert "clips.csv:2: the text has no word" in run_align("file,text", "a.wav,[noise]").stderr
    assert read_tiers("out/a.TextGrid") == {"words": []}


def test_failed_clips_are_named_and_the_others_are_written(project):
    for name in "abcd":
        write_clip(f"{name}.wav")
    Path("damaged.wav").write_text("not audio")
    rows = ["a.wav,up high down,,", f"b.wav,{'up ' * 60},,", "c.wav,hello,,", "damaged.wav,up,,", "d.wav,up,500,1400"]
    result = run_align("file,text,start,end", *rows)
    assert result.exit_code == 1 and "aligned 1 of 5" in result.stdout
    for message in (":3: the text is too long", ":4: the model has no HMM for 'hello'", ":5: ", ":6: start=500"):
        assert f"error: clips.csv{message}" in result.stderr
    assert [path.name for path in Path("out").glob("*.TextGrid")] == ["a.TextGrid"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["file", "a.wav"], "clips.csv:1: the header lacks text"),
        (["file,text", "b.wav,up"], "clips.csv:2: there is no file"),
        (["file,text", "a.wav,up", "a.wav,down"], "clips.csv:3: this row overlaps clips.csv:2"),
        (["file,text,face", "a.wav,up,left"], "clips.csv:2: the column face"),
        (["file,text", "a.wav,hello"], "no clip could be aligned"),
    ],
)
def test_invalid_table_writes_no_file(project, lines, message):
    write_clip("a.wav")
    with pytest.raises(SpeechreadError, match=message):
        run_align(*lines)
    assert not list(Path().glob("out/*"))


def test_output_is_replaced_only_while_it_is_unmodified(project):
    write_clip("a.wav")
    for _ in range(2):
        assert run_align("file,text", "a.wav,up high down").exit_code == 0
    Path("out/a.TextGrid").write_text("corrected by hand")
    with pytest.raises(SpeechreadError, match=r"a\.TextGrid, which is not an unmodified output"):
        run_align("file,text", "a.wav,up high down")
    assert Path("out/a.TextGrid").read_text() == "corrected by hand"


def save_phone_language_model(settings):
    """Train on the words of LEXICON, with word times and without phone times."""
    rng, samples, feature = np.random.default_rng(5), [], Mfcc()
    for index in range(40):
        words = rng.choice(list(LEXICON), 3).tolist()
        waveform, phones = synthesize_speech([LEXICON[word][0] for word in words], rng.uniform(0.2, 0.5, 4), rng)
        ends = np.cumsum([len(LEXICON[word][0]) for word in words])
        spans = zip(words, [0, *ends], ends, strict=False)
        timed_words = tuple(TimedWord(word, phones[first].start, phones[end - 1].end) for word, first, end in spans)
        utterance = Utterance(f"a-{index}", "a", Recording("", None, None), 0, 5, tuple(words), timed_words)
        samples.append(UtteranceFeatures(utterance, {"mfcc": feature.compute_stream(quantize_waveform(waveform))}))
    training = {"passes": 3, "variance_prior": 1000}
    system = GmmSystem.model_validate({"feature": "mfcc", "training": training, **settings})
    front_ends = {"mfcc": FrontEnd(FrontEndSettings(name="mfcc", feature=feature))}
    result = system.train_recognizer(TrainingData(samples, [], front_ends, LoopGrammar(), LEXICON))
    save_recognizer(Path("model"), result.recognizer)


@pytest.mark.parametrize(
    "settings",
    [
        {"units": {"kind": "phones", "states": 6}},
        {"units": {"kind": "phones", "states": 6, "word_positions": True}, "tying": {"gain": 25}},
    ],
)
def test_phone_units_give_phone_times_and_take_new_words_from_a_lexicon(project, settings):
    save_phone_language_model(settings)
    expected = write_clip("a.wav", [["high", "up", "down"], ["<low>", "<low>"], ["down", "up"]], [0.4] * 4)
    Path("lexicon.txt").write_text("dd <low> <low>\n")
    run_align("file,text", "a.wav,cab dd ba", options=["--lexicon", "lexicon.txt"])
    assert_times_match(read_tiers("out/a.TextGrid")["phones"], expected)
    assert_times_match(read_ctm(Path("out/phones.ctm"))[1], expected)
    assert [phone.word for phone in Model("model").align("a.wav", "cab dd ba").phones][2:5] == ["down", "spn", "down"]


def test_word_units_estimate_phone_times_from_the_stored_lexicon(project):
    save_phone_language_model({"units": {"kind": "words", "seconds_per_state": 0.04}})
    expected = write_clip("a.wav", [["high", "up", "down"], ["<low>", "up"]], [0.4] * 3)
    phones = Model("model").align("a.wav", "cab da").phones
    assert [phone.word for phone in phones] == [phone.word for phone in expected]
    # The frequency is continuous from `up` to `down`, so one mean for each phone cannot locate that boundary.
    assert_times_match([phones[0], *phones[3:]], [expected[0], *expected[3:]])
