"""A user's corpus: probing, splitting, and the warnings and errors for invalid input."""

import csv
import shutil
from collections import Counter
from dataclasses import replace
from itertools import product

import av
import numpy as np
import pytest
import soundfile
from media_files import find_grid_clip, write_video
from workflow import read_score, run_snakemake, run_speechread

from local.custom.reader import CustomReader
from local.grid.clip_names import WORD_CODES
from speechread.corpus.data_dir import write_data_dir
from speechread.corpus.splits import SpeakerOutSplit, StratifiedSplit
from speechread.corpus.utterance import Recording, Utterance
from speechread.corpus.validate import validate_data_dir
from speechread.errors import SpeechreadError
from speechread.media.audio import SAMPLE_RATE, decode_audio, resample_audio
from speechread.media.video import Frame, read_frames
from speechread.plan.recipe import load_recipe
from speechread.systems.units import GraphemeUnits
from speechread.tracking.cropped import CroppedTracker
from speechread.tracking.track import Region
from speechread.tracking.tracker import TrackerContext

WORDS = ("ноль", "eins", "二")


def write_table(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(key for row in rows for key in row))
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture
def digit_rows(real_data, tmp_path):
    """Rows for 36 spoken digits, with special characters in their paths. File names repeat across speakers."""
    rows = []
    for (source, speaker), digit, take in product(
        {"jackson": "1", "theo": "13", "lucas": "Zoë"}.items(), range(3), range(4)
    ):
        name = f"it's {{{speaker}}} $x/{digit} é{take}.wav"
        (tmp_path / "corpus" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(real_data / "fsdd" / f"{digit}_{source}_{take}.wav", tmp_path / "corpus" / name)
        rows.append({"file": name, "speaker": speaker, "text": WORDS[digit]})
    return rows


def load_table_recipe(tmp_path, rows, **settings):
    return load_recipe({"recipe": "custom", "corpus": write_table(tmp_path / "corpus" / "clips.csv", rows), **settings})


def read_corpus(tmp_path, rows=None, corpus=None, **settings):
    (tmp_path / "audio").mkdir(exist_ok=True)
    corpus = corpus or write_table(tmp_path / "corpus" / "clips.csv", rows)
    utterances = CustomReader(**settings).read_corpus(corpus, tmp_path / "audio", 1)
    write_data_dir(tmp_path / "data", utterances)
    assert validate_data_dir(tmp_path / "data") == []
    return utterances


def create_utterances(speaker_count, word_count, take_count):
    indices = product(range(speaker_count), range(word_count), range(take_count))
    keys = [(f"s{speaker}-{word}_{take}", f"s{speaker}", f"w{word}") for speaker, word, take in indices]
    return [Utterance(key, speaker, Recording(key, None, None), 0, 1, (word,)) for key, speaker, word in keys]


@pytest.mark.parametrize("shape", [(5, 10, 1), (10, 5, 1), (1, 10, 3), (2, 3, 2), (6, 10, 5), (30, 1, 1)])
def test_stratified_folds_test_each_utterance_once_and_train_on_every_word(shape):
    utterances, split, test_counts = create_utterances(*shape), StratifiedSplit(every_hand=True), Counter()
    for fold in split.folds:
        partitions = split.split_utterances(utterances, fold)
        test_counts.update(partitions.test)
        assert Counter(partitions.train + partitions.dev + partitions.test) == Counter(utterances)
        assert {u.words for u in partitions.train} == {u.words for u in utterances}
        assert shape[1:] == (1, 1) or {u.speaker for u in partitions.train} == {u.speaker for u in utterances}
        assert abs(len(partitions.test) - len(utterances) / 5) <= 2
        assert set(split.split_utterances(utterances[::-1], fold).test) == set(partitions.test)
    assert test_counts == Counter(utterances)


@pytest.mark.parametrize("speaker_count", [2, 5])
def test_splits_keep_overlapping_utterances_together_and_exclude_held_out_speakers(speaker_count, tmp_path):
    (tmp_path / "pair.mp4").touch()
    utterances, pair = create_utterances(speaker_count, 3, 3), Recording("pair", None, tmp_path / "pair.mp4")
    utterances += [Utterance(f"s{n}-pair", f"s{n}", pair, n, n + 2, ("w0",)) for n in range(2)]
    for split in (StratifiedSplit(every_hand=True), speaker_out_split := SpeakerOutSplit(speakers=speaker_count)):
        for fold in split.folds:
            partitions = split.split_utterances(utterances, fold)
            assert sum(any(u.recording == pair for u in partition) for partition in vars(partitions).values()) == 1
            if split is speaker_out_split:
                assert {u.speaker for u in partitions.test} == {f"s{int(fold) - 1}"}
                assert partitions.test[0].speaker not in {u.speaker for u in partitions.train + partitions.dev}


def test_open_vocabulary_corpus_has_a_dev_partition():
    partitions = StratifiedSplit().split_utterances(create_utterances(1, 100, 1) + create_utterances(2, 1, 5)[5:], "1")
    assert abs(len(partitions.dev) - (len(partitions.train) + len(partitions.dev)) / 8) < 1


def test_folds_and_test_corpus_select_the_split(digit_rows, tmp_path):
    recipe = load_table_recipe(tmp_path, digit_rows)
    assert recipe.experiments == ("seen", "identify") and recipe.reader.picture == "none"
    assert recipe.define.experiments["seen"].systems == ("guess", "audio")
    assert len(recipe.define.splits["seen"].folds) == 5
    assert len(load_table_recipe(tmp_path, digit_rows, folds=3).define.splits["seen_3_folds"].folds) == 3
    assert len(load_table_recipe(tmp_path, digit_rows, folds="speakers").define.splits["unseen"].folds) == 3
    test_corpus = write_table(tmp_path / "corpus" / "other.csv", digit_rows[24:])
    recipe = load_table_recipe(tmp_path, digit_rows[:24], test_corpus=test_corpus)
    assert recipe.define.experiments["other"].table.title == "other.csv, new speakers"
    assert [row.partition for row in recipe.reader.read_rows(recipe.corpus)] == ["train"] * 24 + ["test"] * 12
    user_define = {"systems": {"audio_gmm": {"units": {"states": 4}}}}
    assert load_table_recipe(tmp_path, digit_rows, define=user_define).define.systems["audio_gmm"].units.states == 4
    with pytest.raises(SpeechreadError, match="belong to recipe=custom"):
        load_recipe({"recipe": "grid", "folds": 3})


def test_training_speaker_among_unseen_test_speakers_is_rejected(digit_rows, tmp_path):
    rows = [row | {"split": "Test" if row["speaker"] == "Zoë" else "training"} for row in digit_rows]
    assert load_table_recipe(tmp_path, rows).define.experiments["given"].table.title.endswith("new speakers")
    for index, partition, line_number in ((30, "train", 32), (0, "test", 2)):
        mislabeled_rows = [*rows[:index], rows[index] | {"split": partition}, *rows[index + 1 :]]
        with pytest.raises(
            SpeechreadError, match=rf"(?s)keep each speaker in one partition.*clips\.csv:{line_number}\b"
        ):
            load_table_recipe(tmp_path, mislabeled_rows)
        assert "given" in load_table_recipe(tmp_path, mislabeled_rows, reader={"mixed_speakers": True}).experiments


def test_rare_words_select_grapheme_units(digit_rows, tmp_path):
    rows = [
        row | {"text": f"{n:b}".translate({48: "a", 49: "ж"}) + " sil" * (n % 2)} for n, row in enumerate(digit_rows)
    ]
    recipe = load_table_recipe(tmp_path, rows)
    units = recipe.define.systems["audio_gmm"].units
    assert isinstance(units, GraphemeUnits) and recipe.grammar.kind == "ngram"
    topology = units.build_topology([replace(create_utterances(1, 1, 1)[0], words=("aжa", "sil"))], None)
    assert topology.lexicon["aжa"] == (("a", "ж", "a"),) and topology.state_count == 3 * 6


def test_open_text_with_a_lexicon_selects_tied_triphones(digit_rows, tmp_path):
    (lexicon := tmp_path / "lexicon.txt").write_text("yes y eh s\n")
    for length_count, aligner in [(1, None), (2, "tri_lda_mllt")]:
        rows = [row | {"text": "yes " * (1 + index % length_count)} for index, row in enumerate(digit_rows)]
        systems = load_table_recipe(tmp_path, rows, lexicon=lexicon).define.systems
        assert (systems["audio_gmm"].align_with, systems["voice"].align_with) == (aligner, None)
        assert systems["tri"].tying and systems["tri"].feature == systems["audio_gmm"].feature


def test_unreadable_clips_are_kept_up_to_the_maximum_failure_rate(digit_rows, tmp_path, capfd):
    (tmp_path / "corpus" / digit_rows[3]["file"]).write_text("damaged")
    utterances = read_corpus(tmp_path, digit_rows)
    assert len(utterances) == 36 and [u.id for u in utterances if not u.recording.audio] == ["1-0_é3"]
    assert "warning: 1-0_é3: " in capfd.readouterr().err
    (tmp_path / "corpus" / digit_rows[9]["file"]).write_text("")
    with pytest.raises(SpeechreadError, match=r"(?s)2 of 36 .* over 5%.*csv:5: .*cannot be read.*csv:11: .* is empty"):
        read_corpus(tmp_path, digit_rows)


def test_duplicate_audio_is_detected_after_padding_attenuation_and_encoding(digit_rows, tmp_path):
    samples = np.pad(decode_audio(tmp_path / "corpus" / digit_rows[0]["file"]).samples, 999) / 3
    soundfile.write(tmp_path / "corpus" / "new.mp3", samples, SAMPLE_RATE)
    rows = [*digit_rows, digit_rows[0] | {"file": "new.mp3", "speaker": "another"}]
    with pytest.raises(SpeechreadError, match=r"csv:38: this is the same take as .*csv:2,"):
        read_corpus(tmp_path, rows)
    training_rows = [row | {"split": "train"} for row in rows]
    assert len(read_corpus(tmp_path, training_rows)) == 37
    with pytest.raises(SpeechreadError, match="the same take"):
        read_corpus(tmp_path, training_rows, **load_table_recipe(tmp_path, training_rows, folds=3).reader.model_dump())


def test_times_with_the_wrong_unit_or_offset_are_rejected(digit_rows, tmp_path):
    samples = np.random.default_rng(0).normal(0, 1e-4, 12 * 2 * SAMPLE_RATE)
    for index, row in enumerate(digit_rows[:12]):
        take = resample_audio(*soundfile.read(tmp_path / "corpus" / row["file"], dtype="float32"))
        samples[2 * index * SAMPLE_RATE :][: len(take)] += take
    soundfile.write(tmp_path / "corpus" / "long.wav", samples, SAMPLE_RATE)

    def create_rows(scale=1.0, shift=0.0):
        spans = [{"start": (2 * n + shift) * scale, "end": (2 * n + 0.8 + shift) * scale} for n in range(12)]
        return [row | {"file": "long.wav"} | span for row, span in zip(digit_rows, spans, strict=False)]

    assert [(u.start, u.end) for u in read_corpus(tmp_path, create_rows())] == [(2 * n, 2 * n + 0.8) for n in range(12)]
    for invalid_rows, message in (
        (create_rows(1000), "not milliseconds"),
        (create_rows(1 / 60), "too short"),
        (create_rows(1, 1), "only silence"),
    ):
        with pytest.raises(SpeechreadError, match=rf"clips\.csv:2: .*{message}"):
            read_corpus(tmp_path, invalid_rows)


def test_silent_audio_error_names_the_other_streams(tmp_path):
    with av.open(tmp_path / "tracks.mka", "w") as container:
        streams = [container.add_stream("pcm_s16le", rate=SAMPLE_RATE, layout="mono") for _ in range(2)]
        for amplitude, stream in enumerate(streams):
            frame = av.AudioFrame.from_ndarray(np.full((1, SAMPLE_RATE), 999 * amplitude, np.int16), layout="mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux([*stream.encode(frame), *stream.encode(None)])
    corpus = write_table(tmp_path / "clips.csv", [{"file": "tracks.mka", "speaker": "a", "text": "yes"}])
    with pytest.raises(SpeechreadError, match=r"is silent .*also has stream 1"):
        read_corpus(tmp_path, corpus=corpus, sound=True, picture="none")


def test_a_command_in_wav_scp_runs_only_when_allowed(digit_rows, tmp_path):
    (directory := tmp_path / "corpus" / "data" / "train").mkdir(parents=True)
    shutil.copy(tmp_path / "corpus" / digit_rows[0]["file"], tmp_path / "corpus" / "a.wav")
    for name, line in {"wav.scp": "a touch ran; cat a.wav |", "text": "a zero", "utt2spk": "a s"}.items():
        (directory / name).write_text(line)
    with pytest.raises(SpeechreadError, match="allow_commands"):
        read_corpus(tmp_path, corpus=directory)
    assert tmp_path / "corpus" / "a.wav" in CustomReader(allow_commands=True).list_source_files(directory)
    assert not list(tmp_path.rglob("ran"))
    (utterance,) = read_corpus(tmp_path, corpus=directory, allow_commands=True)
    assert utterance.end == pytest.approx(soundfile.info(tmp_path / "corpus" / "a.wav").duration, abs=1e-3)


def crop_mouth(image):
    return np.ascontiguousarray(image[176:256, 110:222])


def test_probe_distinguishes_faces_cropped_mouths_and_muted_audio(real_data, tmp_path):
    (tmp_path / "corpus").mkdir()
    clips = sorted((real_data / "grid" / "video" / "s1").iterdir())[:10]
    rows = [{"file": clip, "speaker": "s1", "text": clip.stem} for clip in clips]
    recipe = load_table_recipe(tmp_path, rows)
    assert recipe.experiments == ("seen",) and recipe.define.systems["lips_gmm"].align_with == "audio_gmm"
    assert recipe.define.experiments["seen"].systems == ("guess", "audio", "lips", "fused")

    image = next(read_frames(clips[0])).image
    for name, frame_image, tracker in (("face", image, "mesh"), ("mouth", crop_mouth(image), "cropped")):
        muted = write_video(tmp_path / f"{name}.mp4", [frame_image] * 50, audio=np.zeros(96000))
        recipe = load_table_recipe(
            tmp_path, [row | {"file": muted, "start": n / 5, "end": (n + 1) / 5} for n, row in enumerate(rows)]
        )
        assert (recipe.reader.sound, recipe.reader.picture, recipe.define.trackers["mesh"].kind) == (
            False,
            name,
            tracker,
        )
        assert (
            recipe.define.systems["lips_gmm"].align_with
            == recipe.define.systems["lips_encoder"].align_with
            == "lips_start"
        )
    blank_video = write_video(tmp_path / "blank.mp4", [np.zeros((480, 640, 3), np.uint8)] * 3)
    with pytest.raises(SpeechreadError, match="a face was detected in only 0 of"):
        load_table_recipe(
            tmp_path,
            [row | {"file": blank_video, "start": n / 100, "end": (n + 1) / 100} for n, row in enumerate(rows)],
        )


def test_duplicate_video_and_mismatched_audio_duration_are_rejected(real_data, tmp_path):
    (tmp_path / "corpus").mkdir()
    takes = [
        [crop_mouth(frame.image) for frame in read_frames(find_grid_clip(real_data, "s1", name))]
        for name in ("bbaf3s", "lrae3s")
    ]
    files = [write_video(tmp_path / name, takes[n]) for n, name in ((0, "a.mp4"), (1, "b.mp4"), (0, "c.mkv"))]
    rows = [{"file": file, "speaker": "s1", "text": "the same"} for file in files]
    assert [round(u.end, 2) for u in read_corpus(tmp_path, rows[:2], sound=False, picture="mouth")] == [3, 2.96]
    with pytest.raises(SpeechreadError, match=r"csv:4: this is the same take as .*csv:2,"):
        read_corpus(tmp_path, rows, sound=False, picture="mouth")
    (utterance,) = read_corpus(
        tmp_path, [rows[0] | {"audio": find_grid_clip(real_data, "s1", "bbaf3s")}], picture="mouth"
    )
    assert utterance.recording.video == files[0] and soundfile.info(utterance.recording.audio).duration > 2.9
    with pytest.raises(SpeechreadError, match="may not be synchronized"):
        read_corpus(tmp_path, [rows[0] | {"audio": real_data / "fsdd" / "0_theo_0.wav"}], picture="mouth")


def test_cropped_tracker_returns_the_whole_image():
    image = np.repeat(np.add.outer(np.arange(64), 2 * np.arange(64))[..., None], 3, axis=2).astype(np.uint8)
    track = CroppedTracker().track_speaker([Frame(0, image), Frame(0.04, np.full_like(image, 128))], TrackerContext())
    assert (
        track.valid.tolist() == [True, False] and len(CroppedTracker().track_speaker([], TrackerContext()).times) == 0
    )
    assert np.abs(track.cut(Region(width=0.7, height=0.7), 64, 64)[0] - image[..., 0]).max() < 3


def test_audio_table_produces_word_and_speaker_scores_without_modifying_the_corpus(digit_rows, tmp_path):
    table = write_table(tmp_path / "corpus" / "clips.csv", digit_rows)
    modification_times = {path: path.stat().st_mtime_ns for path in table.parent.rglob("*")}
    # The network and the noise are test_counts separately.
    (tmp_path / "quick.yaml").write_text(
        "systems: [audio]\ndefine:\n  systems: {audio: {like: audio_gmm}}\n"
        "  experiments: {seen: {noises: [], snrs: []}, identify: {noises: [], snrs: []}}\n"
    )
    settings = ("recipe=custom", "corpus=corpus/clips.csv", "folds=1")
    process = run_snakemake("-j2", "--configfile", "quick.yaml", "--config", *settings, cwd=tmp_path)
    output_directory = tmp_path / "exp" / "custom"
    assert read_score(output_directory, experiment="seen", system="audio") < 20 and "test utterances" in process.stdout
    assert read_score(output_directory, experiment="identify", system="audio", metric="speaker_id") > 80
    assert {path: path.stat().st_mtime_ns for path in table.parent.rglob("*")} == modification_times
    recognition = run_speechread(
        "recognize", "--model", output_directory / "export/seen/audio", table.parent / digit_rows[0]["file"]
    )
    assert recognition.stdout.split()[-1] == WORDS[0]


@pytest.mark.slow
def test_silent_cropped_mouths_are_recognized_without_word_times(real_data, tmp_path):
    rows = []
    for clip in sorted((real_data / "grid" / "video" / "s1").iterdir())[::5]:
        file = write_video(tmp_path / f"{len(rows)}.mp4", [crop_mouth(frame.image) for frame in read_frames(clip)])
        text = " ".join(slot[char] for slot, char in zip(WORD_CODES, clip.stem, strict=True))
        rows.append({"file": file.name, "speaker": "s1", "text": text})
    write_table(tmp_path / "clips.csv", rows)
    run_snakemake("-j2", "--config", "recipe=custom", "corpus=clips.csv", cwd=tmp_path)
    assert read_score(tmp_path / "exp/custom", system="lips") < 40 < read_score(tmp_path / "exp/custom", system="guess")
