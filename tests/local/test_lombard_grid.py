"""The Lombard GRID reader and recipe."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from media_files import make_solid_image, write_video
from workflow import read_score, read_table, run_snakemake, write_config
from zenodo_server import build_zip, serve_record

from local.custom.kaldi import read_kaldi_rows
from local.lombard_grid.reader import LombardGridReader
from speechread.corpus.data_dir import read_data_dir, write_data_dir
from speechread.corpus.utterance import TimedWord
from speechread.corpus.validate import validate_data_dir
from speechread.errors import SpeechreadError
from speechread.media.audio import SAMPLE_RATE, read_utterance_audio
from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.recipe import load_recipe

STEMS = (
    "s2_p_bbaf2n",
    "s2_l_bbaf2n",
    "s4_p_lgwz9s",
    "s4_l_pgak3n_WRONG_bgwezp",
    "s4_p_lgwz8s_WRONG_lgwz9s",
    "s4_l_bah2s_WRONG_#sil",
    "s14_1_50_15_r_prwr3a",
    "s32_l_pwip9p",
)


def build_alignment(stem, word_count=6):
    """Words of 0.2 s, between silences of 0.1 s."""
    word_phones = [{"phone": "t_B", "duration": 0.1}, {"phone": "uw_E", "duration": 0.1}]
    phones = [{"phone": "SIL_S", "duration": 0.1}, *word_phones * word_count, {"phone": "SIL_S", "duration": 0.1}]
    return json.dumps({stem: [phone | {"offset": round(index / 10, 2)} for index, phone in enumerate(phones)]})


@pytest.fixture
def corpus(tmp_path):
    """The official layout, with recordings of 1.6 s."""
    root = tmp_path / "corpus" / "lombardgrid"
    for name in ("front", "side", "audio", "alignment", "json"):
        (root / name).mkdir(parents=True)
    video = write_video(tmp_path / "clip.mp4", [make_solid_image(90)] * 40).read_bytes()
    for stem in STEMS:
        (root / "front" / f"{stem}.mov").write_bytes(b"corrupt" if stem == "s32_l_pwip9p" else video)
        (root / "side" / f"{stem}.mov").write_bytes(video)
        soundfile.write(root / "audio" / f"{stem}.wav", 0.3 * np.sin(np.arange(25600)), SAMPLE_RATE, "FLOAT")
    for stem in ("s2_p_bbaf2n", "s2_l_bbaf2n", "s4_p_lgwz9s", "s4_l_bgwezp", "s32_l_pwip9p"):
        (root / "alignment" / f"{stem}.json").write_text(build_alignment(stem))
    (root / "json" / "s2.json").write_text("[]")
    return root


def read_corpus(corpus, **settings):
    (audio_directory := corpus.parent.parent / "wav").mkdir(exist_ok=True)
    return {
        utterance.id: utterance for utterance in LombardGridReader(**settings).read_corpus(corpus, audio_directory, 1)
    }


def test_official_layout_gives_transcripts_styles_and_word_times(corpus, tmp_path, capsys):
    utterances = read_corpus(corpus, test_speakers=("s4", "s7", "s12"))
    assert {key: (" ".join(u.words), u.task, bool(u.timed_words)) for key, u in utterances.items()} == {
        "s2-p_bbaf2n": ("bin blue at f two now", "plain", True),
        "s2-l_bbaf2n": ("bin blue at f two now", "lombard", True),
        "s4-p_lgwz9s": ("lay green with z nine soon", "plain", True),
        "s4-l_pgak3n_wrong_bgwezp": ("bin green with e zero please", "lombard", True),
        "s4-p_lgwz8s_wrong_lgwz9s": ("lay green with z nine soon", "plain", False),
        "s14-1_50_15_r_prwr3a": ("place red with r three again", None, False),
    }
    assert utterances["s2-p_bbaf2n"].timed_words[0] == TimedWord("bin", 0.2, 0.4)  # 1.2 s of speech, centered in 1.6 s
    output = capsys.readouterr()
    assert "absent: s7, s12" in output.out and "1 clips" in output.out and "s32_l_pwip9p" in output.out
    assert output.err == ""
    write_data_dir(tmp_path / "data", utterances.values())
    assert validate_data_dir(tmp_path / "data") == []


def test_side_view_selects_its_videos_and_the_profile_tracker(corpus):
    assert {u.recording.video.parent.name for u in read_corpus(corpus, view="side").values()} == {"side"}
    shutil.rmtree(corpus / "front")
    assert "s32-l_pwip9p" in read_corpus(corpus)
    define = load_recipe({"recipe": "lombard_grid", "corpus": str(corpus)}).define
    assert define.trackers["mesh"].kind == "profile"
    assert define.experiments["unseen"].stand_ins["lips"] == "profile_lips"
    with pytest.raises(SpeechreadError, match="no Lombard GRID video with view=front"):
        read_corpus(corpus, view="front")


def test_audio_in_another_format_gives_the_same_samples(corpus):
    expected = read_utterance_audio(read_corpus(corpus)["s2-p_bbaf2n"]).samples
    wav_path = corpus / "audio" / "s2_p_bbaf2n.wav"
    soundfile.write(wav_path.with_suffix(".caf"), *soundfile.read(wav_path), subtype="FLOAT")
    with pytest.raises(SpeechreadError, match="two files of one kind"):
        read_corpus(corpus)
    wav_path.unlink()
    np.testing.assert_array_equal(read_utterance_audio(read_corpus(corpus)["s2-p_bbaf2n"]).samples, expected)


def test_flac_entries_give_kaldi_and_the_custom_recipe_the_samples_of_wav(corpus, tmp_path, kaldi):
    expected = read_corpus(corpus, audio_format="wav")["s2-p_bbaf2n"]
    (audio_directory := tmp_path / "it's $HOME; audio").mkdir()
    write_data_dir(tmp_path / "data", LombardGridReader().read_corpus(corpus, audio_directory, 1))
    assert validate_data_dir(tmp_path / "data") == []
    actual = next(utterance for utterance in read_data_dir(tmp_path / "data") if utterance.id == expected.id)
    assert actual.recording.audio == audio_directory / "s2-p_bbaf2n.flac"
    np.testing.assert_array_equal(read_utterance_audio(actual).samples, read_utterance_audio(expected).samples)
    rows = read_kaldi_rows(tmp_path / "data", allow_commands=False)
    assert actual.recording.audio in {row.source.audio for row in rows}
    (tmp_path / "output.scp").write_text(f"{actual.id} {tmp_path / 'copy.wav'}\n")
    kaldi("wav-copy", f"scp:{tmp_path}/data/wav.scp", f"scp,p:{tmp_path}/output.scp")
    np.testing.assert_array_equal(soundfile.read(tmp_path / "copy.wav")[0], read_utterance_audio(expected).samples)


def test_damaged_clips_stay_in_the_corpus_with_warnings(corpus, capsys):
    (corpus / "front" / "s2_p_bbaf2n.mov").write_text("damaged")
    (corpus / "audio" / "s2_l_bbaf2n.wav").unlink()
    (corpus / "alignment" / "s4_p_lgwz9s.json").write_text(build_alignment("s4_p_lgwz9s", word_count=5))
    (corpus / "alignment" / "s4_l_bgwezp.json").write_text("{")
    utterances = read_corpus(corpus)
    assert utterances["s2-p_bbaf2n"].recording.video is None and utterances["s2-l_bbaf2n"].recording.audio is None
    assert not utterances["s4-p_lgwz9s"].timed_words
    warnings = capsys.readouterr().err
    for expected in ("s2-p_bbaf2n", "s2-l_bbaf2n: it has no audio", "aligns 5 words", "is not a phone alignment"):
        assert expected in warnings


def test_corpus_without_audio_takes_durations_from_the_video(corpus, capsys):
    shutil.rmtree(corpus / "audio")
    assert [u.end for u in read_corpus(corpus).values()] == pytest.approx([1.6] * 6)
    assert capsys.readouterr().err == ""


def test_published_split_is_restricted_to_the_speakers_present(corpus):
    (full_split,) = load_recipe({"recipe": "lombard_grid"}).define.splits["unseen"].lists
    assert (len(full_split.dev), len(full_split.test)) == (6, 12)
    (present,) = load_recipe({"recipe": "lombard_grid", "corpus": str(corpus)}).define.splits["unseen"].lists
    assert (present.dev, present.test) == (("s2",), ("s4",))
    for path in corpus.glob("*/s4_*"):
        path.unlink()
    with pytest.raises(SpeechreadError, match=r"reader\.test_speakers: .* has none of s4, s7"):
        load_recipe({"recipe": "lombard_grid", "corpus": str(corpus)})


@pytest.mark.parametrize(("name", "features"), [("lips_gmm", {"mouth"}), ("lips", {"mouth", "mouth_embedding"})])
def test_silent_systems_depend_on_neither_audio_nor_word_times(corpus, name, features):
    selection = CheckedSelection(
        load_recipe({"recipe": "lombard_grid", "corpus": corpus, "experiments": "unseen,silent"})
    )
    assert {("unseen", name), ("silent", name)} <= set(selection.experiment_systems)
    pending, systems = [selection.resolve_system_name("silent", name)], []
    while pending:
        systems.append(selection.define.systems[pending.pop()])
        pending += systems[-1].dependency_names
    assert {feature for system in systems for feature in system.feature_names} == features
    assert {system.start for system in systems if not system.dependency_names} == {"flat"}


def test_download_fetches_one_view_and_gives_a_readable_corpus(corpus, tmp_path, monkeypatch):
    archives = {
        f"lombardgrid_{directory.name}.zip": build_zip(
            {f"lombardgrid/{directory.name}/{path.name}": path.read_bytes() for path in directory.iterdir()}
        )
        for directory in corpus.iterdir()
    }
    with serve_record(archives, monkeypatch) as server:
        LombardGridReader(record_url=f"{server.url}/record").obtain_corpus(tmp_path / "out" / "corpus", 1)
    assert [name for name, _ in server.requests] == [
        f"lombardgrid_{name}.zip" for name in ("alignment", "audio", "front")
    ]
    assert read_corpus(tmp_path / "out" / "corpus").keys() == read_corpus(corpus).keys()


@pytest.fixture
def real_subset(real_data, tmp_path):
    """Twelve sentences in both styles, of two training speakers, a development speaker and a test speaker."""
    source, subset = real_data / "lombard_grid", tmp_path / "subset"
    for speaker in ("s9", "s11", "s2", "s4"):
        for video in sorted((source / "front").glob(f"{speaker}_p_??????.mov"))[::4][:12]:
            for path in source.glob(f"*/{video.stem.replace('_p_', '_?_')}.*"):
                (subset / path.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(path, subset / path.parent.name)
    return subset


def test_real_words_that_start_with_s_start_on_frication(real_subset):
    zero_crossing_rates = [
        np.mean(
            np.diff(
                np.signbit(read_utterance_audio(utterance).slice_time(word.start + 0.03, word.start + 0.08).samples)
            )
        )
        for utterance in read_corpus(real_subset).values()
        for word in utterance.timed_words
        if word.word in ("six", "seven", "soon")
    ]
    assert len(zero_crossing_rates) > 20
    assert np.mean(np.greater(zero_crossing_rates, 0.3)) > 0.8  # a vowel's rate is under 0.15


def test_recipe_scores_styles_separately_and_identifies_on_new_sentences(real_subset, tmp_path):
    settings = ["recipe=lombard_grid", f"corpus={real_subset}", "experiments=silent,identify", "systems=guess,audio"]
    run_snakemake(
        "-j2", "--config", *settings, "out=out", "define={experiments: {identify: {snrs: [12]}}}", cwd=tmp_path
    )
    out = tmp_path / "out"
    rows = [row for row in read_table(out / "results.tsv") if (row["experiment"], row["metric"]) == ("silent", "wer")]
    counts = {row["test_set"]: int(row["count"]) for row in rows}
    assert counts["plain"] == 72 and counts["plain"] + counts["lombard"] == counts["test"]
    assert read_score(out, experiment="identify", system="audio", metric="speaker_id") > 50  # chance is 25
    train, test = (read_data_dir(out / "data/splits/identify/1" / partition) for partition in ("train", "test"))
    assert not {(u.speaker, u.words) for u in train} & {(u.speaker, u.words) for u in test}
    assert {u.speaker for u in train} == {u.speaker for u in test}


def test_phone_task_force_aligns_clips_without_an_alignment(real_subset, tmp_path):
    alignment_paths = sorted((real_subset / "alignment").glob("s4_*"))
    names = [path.stem.removeprefix("s4_") for path in alignment_paths]
    alignment_paths[3].unlink()
    split = {"kind": "listed", "by": "name", "lists": [{"dev": names[:3], "test": names[3:15]}]}
    define = {"splits": {"identify": split}, "experiments": {"confusion": {"noises": [], "snrs": []}}}
    settings = {"recipe": "lombard_grid", "experiments": "confusion", "systems": "mfcc_phone", "shards": 1}
    config = write_config(tmp_path / "config.yaml", corpus=str(real_subset), out="out", define=define, **settings)
    run_snakemake("-j2", "--configfile", config, cwd=tmp_path)
    assert len(read_table(tmp_path / "out/scores/confusion/mfcc_phone/hypotheses.tsv")) == 3 + 12
