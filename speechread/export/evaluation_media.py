"""Export of the media that a system was tested on, for a program outside the workflow."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speechread.config.condition_files import CLEAN, CLEAN_VIDEO, Modality, format_condition_name
from speechread.config.settings import is_utf8, parse_settings
from speechread.corpus.aliases import get_opaque_id
from speechread.corpus.data_dir import read_data_dir
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError, format_names, format_unknown
from speechread.export.media_directory import ExportedClip, write_clips
from speechread.export.user_media import ClipSource, FoldNoise, VideoSourceSettings
from speechread.features.user.media_settings import MediaSettings
from speechread.files import read_lines, write_lines
from speechread.media.conditions.audio_conditions import AudioCondition
from speechread.results.system_scores import SystemScores
from speechread.runtime.user_outputs import stage_output_directory


@dataclass(frozen=True)
class UtteranceGroup:
    """The utterances that take their noise from one partition of one fold."""

    noise: FoldNoise
    partition: str
    utterances: list[Utterance]


def export_media(
    scores: SystemScores, out: Path, test_set: str | None, modalities: Sequence[Modality]
) -> Iterator[str]:
    """Write a directory of `modalities` to `out` for each condition of `scores`, and yield status lines.

    It has the development and test utterances of `test_set`, or of every test set if that is None, and no text.
    """
    if not is_utf8(final_directory := out.resolve()):
        raise SpeechreadError(f"{final_directory} is not valid UTF-8, as the paths in scp files must be; rename it")
    config, names = scores.config, list(dict.fromkeys(fold.test_set for fold in scores.sources.folds))
    if test_set and test_set not in names:
        raise SpeechreadError(format_unknown("test set", test_set, names))
    if scores.sources.data is None or f"define.experiments.{scores.experiment}" not in config:
        raise SpeechreadError(f"{scores.directory} does not record its experiment; run the workflow again")
    tests = config[f"define.experiments.{scores.experiment}"]["test_sets"]
    parents = {task: name for name, test in tests.items() for task in test.get("by_task", ())}
    subsets = {
        name: config[f"define.subsets.{tests[parents.get(name, name)]['test']}"]
        for name in ([test_set] if test_set else names)
    }
    if not (subsets := {name: subset for name, subset in subsets.items() if not subset["pairs"]}):
        raise SpeechreadError("two-speaker clips are composed from the split's clips, and cannot be exported")
    corpus, conditions = read_data_dir(scores.sources.data), _build_audio_conditions(scores)
    is_identification = any(tests[parents.get(name, name)]["task"] != "transcribe" for name in subsets)
    groups = _group_utterances(scores, list(subsets), corpus, is_identification)
    videos = [video for subset in subsets.values() for video in subset["video"] if f"define.video.{video}" in config]
    videos = list(dict.fromkeys(videos if "video" in modalities else [])) or [CLEAN_VIDEO]
    conditions = conditions if "audio" in modalities else [AudioCondition()]
    with stage_output_directory(out) as staging_directory:
        # Each file is written once, and the other conditions' tables refer to it.
        tables: dict[tuple[str, object], list[str]] = {}
        written_names = []
        for video in videos:
            for condition in conditions:
                name = format_condition_name(condition.name, next(iter(condition.snrs), None), video)
                keys = {"audio": ("wav.scp", condition), "video": ("video.scp", video)}
                missing = [modality for modality in modalities if keys[modality] not in tables]
                settings = MediaSettings.model_validate(
                    {"audio": "audio" in missing, "frames": "full" if "video" in missing else "none"}
                )
                source = _build_video_settings(config, video).create_clip_source(settings, corpus)
                (directory := staging_directory / name).mkdir()
                write_clips(directory, _iter_clips(source, groups, condition), final_directory / name)
                for key in map(keys.__getitem__, modalities):
                    if key not in tables:
                        tables[key] = read_lines(directory / key[0])
                    write_lines(directory / key[0], tables[key])
                _write_utterance_tables(directory, groups)
                written_names.append(name)
    count = sum(len(group.utterances) for group in groups)
    yield f"{out}: {count} development and test utterances in each of {format_names(written_names, 12)}"


def _build_audio_conditions(scores: SystemScores) -> list[AudioCondition]:
    """Build a condition for each noise and SNR that `scores` has."""
    config, conditions = scores.config, [AudioCondition()]
    for noise, snr_db in dict.fromkeys((row["noise"], row["snr_db"]) for row in scores.summary):
        fields: dict[str, object] = {"name": noise, "seed": config.get("seed", 0)}
        if snr_db:
            fields |= {"snrs": [float(snr_db)], "file": config[f"noises:{scores.experiment}"][noise]}
        elif noise != CLEAN:
            fields["effects"] = shlex.split(config[f"define.effects.{noise}"])
        if noise != CLEAN:
            conditions.append(parse_settings(AudioCondition, fields))
    return conditions


def _build_video_settings(config: dict[str, Any], video: str) -> VideoSourceSettings:
    condition = config.get(f"define.video.{video}", {"kind": CLEAN_VIDEO})
    settings: VideoSourceSettings = parse_settings(
        VideoSourceSettings, {"condition": condition, "seed": config.get("seed", 0)}
    )
    return settings


def _group_utterances(
    scores: SystemScores, test_sets: Sequence[str], corpus: Sequence[Utterance], is_identification: bool
) -> list[UtteranceGroup]:
    """Put each utterance in the first fold that tests it, or else in the first that has it for development."""
    groups, assigned_ids = [], set[str]()
    for partition in ("test", "dev"):
        for fold in (fold for fold in scores.sources.folds if fold.test_set in test_sets):
            candidates = read_data_dir(fold.split / partition, fold.test_tasks)
            if utterances := [utterance for utterance in candidates if utterance.id not in assigned_ids]:
                assigned_ids.update(utterance.id for utterance in utterances)
                noise = FoldNoise.from_split(fold.split, corpus, is_identification)
                groups.append(UtteranceGroup(noise, partition, utterances))
    return groups


def _iter_clips(
    source: ClipSource, groups: Sequence[UtteranceGroup], condition: AudioCondition
) -> Iterator[ExportedClip]:
    for group in groups:
        waveforms = group.noise.iter_waveforms(condition, group.utterances, group.partition)
        yield from source.iter_clips(group.utterances, waveforms, has_opaque_ids=True)


def _write_utterance_tables(directory: Path, groups: Sequence[UtteranceGroup]) -> None:
    entries = sorted((get_opaque_id(u), u.speaker, group.partition) for group in groups for u in group.utterances)
    write_lines(directory / "utt2spk", (f"{key} {speaker}" for key, speaker, _ in entries))
    write_lines(directory / "utt2partition", (f"{key} {partition}" for key, _, partition in entries))
