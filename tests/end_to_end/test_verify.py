"""The experiment `verify` on a few speakers of Lombard GRID, and the speaker commands on its exports."""

import csv
from itertools import islice

import av
import numpy as np
import pytest
import soundfile
from workflow import read_score, read_table, run_snakemake, run_speechread, write_config

from speechread import Model
from speechread.errors import SpeechreadError

SPEAKERS = {"s11": "train", "s14": "train", "s15": "train", "s16": "train", "s17": "train", "s18": "train"}
SPEAKERS |= {"s29": "dev", "s40": "dev", "s2": "test", "s10": "test"}
CLIP_COUNTS = {"train": 20, "dev": 10, "test": 8}


def write_clip(path, video_path, audio_path):
    """Copy the streams of `video_path` and `audio_path` into one file."""
    with av.open(path, "w") as output, av.open(video_path) as video, av.open(audio_path) as audio:
        streams = video.streams.video[0], audio.streams.audio[0]
        for stream, copy in [(stream, output.add_stream_from_template(stream)) for stream in streams]:
            for packet in (packet for packet in stream.container.demux(stream) if packet.size):
                packet.stream = copy
                output.mux(packet)
    return path


@pytest.fixture(scope="module")
def rows(real_data):
    """The rows of each speaker, with absolute paths."""
    corpus = real_data / "lombard_grid"
    with (corpus / "clips.csv").open() as file:
        table = [row | {key: corpus / row[key] for key in ("file", "audio")} for row in csv.DictReader(file)]
    return {
        speaker: [
            row | {"split": partition}
            for row in islice(
                (row for row in table[index % 3 :: 3] if row["speaker"] == speaker), CLIP_COUNTS[partition]
            )
        ]
        for index, (speaker, partition) in enumerate(SPEAKERS.items())
    }


@pytest.fixture(scope="module")
def out(rows, tmp_path_factory):
    directory = tmp_path_factory.mktemp("verify")
    with (directory / "clips.csv").open("w") as file:
        writer = csv.DictWriter(file, list(rows["s2"][0]))
        writer.writeheader()
        writer.writerows(row for speaker_rows in rows.values() for row in speaker_rows)
    define = {"experiments": {"verify": {"snrs": [0]}}, "systems": {"audio_lda": {"copies": 0}}}
    settings = {"recipe": "custom", "corpus": "clips.csv", "experiments": "verify", "shards": 1, "out": "out"}
    run_snakemake("-j2", "--configfile", write_config(directory / "a.yaml", define=define, **settings), cwd=directory)
    return directory / "out"


@pytest.fixture(scope="module")
def clips(rows, tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    return {
        speaker: [write_clip(directory / f"{r['file'].stem}.mkv", r["file"], r["audio"]) for r in rows[speaker]]
        for speaker in ("s2", "s10")
    }


@pytest.fixture(scope="module")
def people(out, clips):
    """The fused model, with s2 enrolled as Zoë."""
    result = run_speechread(
        "enroll",
        "--model",
        out / "export/verify/fused",
        "--out",
        out.parent / "people",
        "--speaker",
        "Zoë",
        *clips["s2"][:5],
    )
    assert result.stdout.endswith("enrolled Zoë from 5 utterances\n"), result.stderr
    return out.parent / "people"


def test_scores_files_give_kaldi_the_same_equal_error_rate(out, kaldi, tmp_path):
    assert read_score(out, system="audio", metric="eer") < 15 and read_score(out, system="fused", metric="eer") < 5
    directory = out / "scores/verify/audio/trials"
    trials, scores = (
        [line.split() for line in (directory / name).open()]
        for name in ("test.trials", "test.speech_shaped.0dB.scores")
    )
    assert [trial[:2] for trial in trials] == [score[:2] for score in scores]
    (tmp_path / "scores").write_text("".join(f"{s[2]} {t[2]}\n" for s, t in zip(scores, trials, strict=True)))
    actual = read_score(out, system="audio", metric="eer", noise="speech_shaped")
    assert actual == pytest.approx(float(kaldi("compute-eer", tmp_path / "scores")), abs=100 / 8)  # one target trial
    assert "DET curves" in (out / "report.html").read_text()


def test_written_lists_are_read_back(out, tmp_path):
    directory = out / "scores/verify/audio/trials"
    (tmp_path / "trials").write_text("".join((directory / "test.trials").read_text().splitlines(keepends=True)[1:]))
    (tmp_path / "spk2utt").write_text((directory / "test.spk2utt").read_text())
    lists = {name: str(tmp_path / name) for name in ("trials", "spk2utt")}
    experiment = {"like": "verify", "noises": [], "snrs": [], "test_sets": {"test": {"verification": lists}}}
    config = write_config(
        tmp_path / "b.yaml", experiments="listed", systems="audio", define={"experiments": {"listed": experiment}}
    )
    run_snakemake("-j1", "--configfile", "a.yaml", config, cwd=out.parent)
    expected = (directory / "test.clean.scores").read_text().splitlines()[1:]
    assert (out / "scores/listed/audio/trials/test.clean.scores").read_text().splitlines() == expected
    assert {row["experiment"] for row in read_table(out / "results.tsv")} == {"verify", "listed"}


def test_enrolled_model_gives_the_scores_of_the_workflow(out, rows, tmp_path):
    directory = out / "scores/verify/audio/trials"
    paths = {f"{speaker}-{row['file'].stem}": row["audio"] for speaker in rows for row in rows[speaker]}
    speaker, *ids = (directory / "test.spk2utt").read_text().splitlines()[0].split()
    Model(out / "export/verify/audio").enroll(speaker, [paths[key] for key in ids], tmp_path / "model")
    model, trials = Model(tmp_path / "model"), [line.split() for line in (directory / "test.clean.scores").open()]
    expected = {key: float(score) for name, key, score in trials if name == speaker}
    assert {key: model.verify(paths[key], speaker).score for key in expected} == pytest.approx(expected, abs=0.05)


def test_commands_accept_the_speaker_and_reject_a_stranger_and_noise(people, clips, tmp_path):
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 48000), 16000)
    soundfile.write(tmp_path / "silence.wav", np.zeros(48000), 16000)
    tested = [clips["s2"][5], clips["s10"][5], tmp_path / "hiss.wav", tmp_path / "silence.wav"]
    result = run_speechread("verify", "--model", people, "--speaker", "Zoë", *tested)
    paths, decisions, scores = zip(*(line.split("\t") for line in result.stdout.splitlines()), strict=True)
    assert result.returncode == 0 and paths == tuple(map(str, tested))
    assert decisions == ("accept", "reject", "reject", "reject") and float(scores[0]) > 0 > float(scores[1])
    lines = run_speechread("identify", "--model", people, *tested).stdout.splitlines()
    assert [line.split("\t")[1] for line in lines] == ["Zoë", *["<unknown>"] * 3]
    assert run_speechread("identify", "--model", people, "--closed-set", tested[1]).stdout == f"{tested[1]}\tZoë\n"


def test_text_rejects_another_prompt_and_dubbed_video(people, rows, clips, tmp_path):
    model, (first, second), clip = Model(people), rows["s2"][6:8], clips["s2"][6]
    assert model.verify(clip, "Zoë", first["text"].title() + ".")
    wrong_prompt = model.verify(clip, "Zoë", second["text"])
    assert not wrong_prompt and wrong_prompt.score > 0 and "audio does not match" in wrong_prompt.reason
    dubbed = write_clip(tmp_path / "dubbed.mkv", second["file"], first["audio"])
    assert model.verify(dubbed, "Zoë") and not model.verify(dubbed, "Zoë", first["text"])


def test_fused_claim_needs_both_modalities_and_the_threshold(people, rows, clips):
    model, row = Model(people), rows["s2"][5]
    assert [model.verify(row[key], "Zoë").score for key in ("file", "audio")] == [-np.inf] * 2
    assert model.identify(row["file"]) == "Zoë"
    assert not model.verify(clips["s2"][5], "Zoë", threshold=model.verify(clips["s2"][5], "Zoë").score + 0.1)


def test_enrollments_accumulate_and_are_never_lost(out, rows, tmp_path):
    export, audio = out / "export/verify/audio", {name: [row["audio"] for row in rows[name]] for name in rows}
    Model(export).enroll("a", audio["s2"][:5], tmp_path / "model")
    with pytest.raises(SpeechreadError, match="enrollment of a, which would be lost"):
        Model(export).enroll("b", audio["s10"][:5], tmp_path / "model")
    with pytest.raises(SpeechreadError, match="not an unmodified output"):
        Model(export).enroll("b", audio["s10"][:5], export)
    Model(tmp_path / "model").enroll("b", audio["s10"][:5], tmp_path / "model")
    model = Model(tmp_path / "model")
    assert model.speakers == ["a", "b"] and Model(export).speakers == []
    assert [model.identify(audio[name][5], closed_set=True) for name in ("s2", "s10")] == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["Zoe"], "unknown speaker"), (["Zoë", "bin purple"], "lacks 'purple'"), (["Zoë", " "], "text has no word")],
)
def test_invalid_claim_is_refused(people, clips, arguments, message):
    with pytest.raises(SpeechreadError, match=message):
        Model(people).verify(clips["s2"][5], *arguments)


def test_invalid_enrollment_writes_nothing(out, rows, clips, tmp_path):
    model = Model(out / "export/verify/fused")
    with pytest.raises(SpeechreadError, match="is not allowed"):
        model.enroll("<unknown>", clips["s2"], tmp_path / "model")
    with pytest.raises(SpeechreadError, match=rf"no model was written.*\n.*{rows['s2'][0]['audio'].name}"):
        model.enroll("a", [clips["s2"][1], rows["s2"][0]["audio"]], tmp_path / "model")
    assert not (tmp_path / "model").exists()
