"""The large inputs of `scale`. Making them is not timed."""

import shutil
import struct
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from benchmarks.peers import find_data_directory
from local.cuave.settings import SequenceCounts
from local.lombard_grid.reader import CORRUPT_IN_DISTRIBUTION
from speechread.config.layers import build_config
from speechread.corpus.utterance import hash_name
from speechread.plan.places import WORKFLOW

CLIP_SECONDS = 3
OPUS_GAIN_OFFSET = 16  # in bytes; the gain is in units of 1/256 dB
CUAVE_SPEAKER_COUNT, MIN_SPEAKER_COUNT = 36, 8  # the recipe's first development speaker is the eighth


def sample_grid(directory: Path, fraction: float) -> Path:
    """Copy a `fraction` of each GRID speaker's clips, with their alignments, to `directory`."""
    source = find_data_directory() / "grid"
    for speaker in (source / "video").iterdir():
        videos = sorted(speaker.iterdir(), key=lambda path: hash_name(path.stem))
        for video in videos[: round(fraction * len(videos))]:
            (directory / speaker.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(video, directory / speaker.name)
            shutil.copy(source / "align" / speaker.name / f"{video.stem}.align", directory / speaker.name)
    return directory


def replicate_lombard_grid(directory: Path, fraction: float, copy_count: int) -> None:
    """Write `copy_count` copies of a `fraction` of Lombard GRID's clips: speaker s2 becomes s2, s102, s202 and so on.

    No two copies have the same samples or frame times, so none can reuse another's audio, track or features.
    """
    source = find_data_directory() / "lombard_grid"
    for kind, copy_file in {"front": _copy_video, "audio": _copy_audio, "alignment": None}.items():
        (directory / kind).mkdir(parents=True)
        for path in (source / kind).iterdir():
            speaker, style, prompt, *_ = path.stem.split("_")
            is_selected = int(hash_name(speaker + style + prompt), 16) % 1000 < 1000 * fraction
            if is_selected and path.stem not in CORRUPT_IN_DISTRIBUTION:
                for copy in range(copy_count):
                    destination = directory / kind / path.name.replace(speaker, _rename_speaker(speaker, copy), 1)
                    if copy and copy_file:
                        copy_file(path, destination, copy)
                    else:
                        shutil.copyfile(path, destination)


def build_lombard_reader(copy_count: int) -> dict[str, list[str]]:
    """Extend the recipe's development and test speakers by their `copy_count` copies."""
    reader = build_config(WORKFLOW / "recipes", {"recipe": "lombard_grid"})["reader"]
    return {
        key: [_rename_speaker(speaker, copy) for speaker in reader[key] for copy in range(copy_count)]
        for key in ("dev_speakers", "test_speakers")
    }


def _rename_speaker(speaker: str, copy: int) -> str:
    return f"s{100 * copy + int(speaker[1:])}"


def _copy_video(source: Path, destination: Path, copy: int) -> None:
    """Remux the video `source`, with every frame but the first delayed by `copy` ticks of its time base."""
    with av.open(source) as container, av.open(destination, "w") as output:
        stream = output.add_stream_from_template(container.streams.video[0])
        for index, packet in enumerate(container.demux(video=0)):
            if packet.pts is not None and packet.dts is not None:
                delay = copy if index else 0
                packet.pts, packet.dts, packet.stream = packet.pts + delay, packet.dts + delay, stream
                output.mux(packet)


def _copy_audio(source: Path, destination: Path, copy: int) -> None:
    """Remux the Opus file `source`, with an output gain of -`copy` / 8 dB in its header (RFC 7845, section 5.1)."""
    with av.open(source) as container, av.open(destination, "w") as output:
        stream = output.add_stream_from_template(container.streams.audio[0])
        header = bytearray(stream.codec_context.extradata or b"")
        struct.pack_into("<h", header, OPUS_GAIN_OFFSET, -32 * copy)
        stream.codec_context.extradata = bytes(header)
        for packet in container.demux(audio=0):
            if packet.dts is not None:
                packet.stream = stream
                output.mux(packet)


def loop_clip(clip: Path, path: Path, seconds: float) -> Path:
    """Remux the GRID `clip` repeatedly into `path`, up to a duration of `seconds`."""
    with av.open(path, "w") as output:
        with av.open(clip) as source:
            streams = [output.add_stream_from_template(stream) for stream in source.streams]
        for repeat_index in range(max(1, round(seconds / CLIP_SECONDS))):
            with av.open(clip) as source:
                for packet in source.demux():
                    if packet.pts is not None and packet.dts is not None and packet.time_base:
                        offset = round(Fraction(repeat_index * CLIP_SECONDS) / packet.time_base)
                        packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                        packet.stream = streams[packet.stream_index]
                        output.mux(packet)
    return path


def build_cuave_reader(fraction: float) -> dict[str, Any]:
    """Configure the demo's reader for a `fraction` of CUAVE's speakers, at its frame size and speaking rate."""
    speaker_count = max(MIN_SPEAKER_COUNT, round(fraction * CUAVE_SPEAKER_COUNT))
    size = {"frame_size": [720, 480], "real_pace": True, "sequences": SequenceCounts().model_dump()}
    return {"kind": "demo", "talker_count": speaker_count, "pair_count": 0, **size}


def build_cuave_splits(speaker_count: int) -> dict[str, Any]:
    """Restrict the CUAVE recipe's speaker-based splits to the first `speaker_count` speakers."""
    speakers = {f"s{number + 1:02d}" for number in range(speaker_count)}
    splits = build_config(WORKFLOW / "recipes", {"recipe": "cuave"})["define"]["splits"]
    return {
        name: {"lists": [{key: sorted(speakers & set(ids)) for key, ids in fold.items()} for fold in split["lists"]]}
        for name, split in splits.items()
        if speakers & set(split.get("lists", [{}])[0].get("test", ()))
    }
