"""Tracking diagnostics: each speaker's mouth crops and percentage of tracked frames, and eigenlips."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from speechread.arrays import Floats, Pixels
from speechread.results.sorting import make_natural_sort_key
from speechread.results.sources import read_utt2spk
from speechread.results.system_scores import SystemScores
from speechread.systems.store import read_pixel_pca_components
from speechread.tracking.store import TrackTable, read_tracks
from speechread.tracking.track import Region, Track

CROP_WIDTH, CROP_HEIGHT = 48, 40
CROPS_PER_STRIP = 8
CROPS_PER_CLIP = 4 * CROPS_PER_STRIP
EIGENLIP_CLIPS_PER_SPEAKER = 3
MAX_STRIPS = 60  # per tracker; with more speakers, those with the lowest `tracked_percent` have one
EIGENLIP_COUNT = 10


@dataclass
class SpeakerTrackingSummary:
    name: str
    utterance_count: int = 0
    frame_count: int = 0
    valid_frame_count: int = 0
    untracked_utterance_count: int = 0
    crops: list[Pixels] = field(default_factory=list)  # per clip, (CROPS_PER_CLIP, CROP_HEIGHT, CROP_WIDTH, 3)

    @property
    def tracked_percent(self) -> float:
        return 100 * self.valid_frame_count / max(self.frame_count, 1)

    def add_track(self, track: Track, max_clip_count: int) -> None:
        """Count the frames of `track`, and sample its mouth crops unless `crops` has `max_clip_count` clips."""
        valid_indices = np.flatnonzero(track.valid)
        self.utterance_count += 1
        self.frame_count += len(track.valid)
        self.valid_frame_count += len(valid_indices)
        self.untracked_utterance_count += not len(valid_indices)
        if len(valid_indices) and len(self.crops) < max_clip_count:
            self.crops.append(_sample_crops(track, CROPS_PER_CLIP))

    @property
    def strip(self) -> bytes:
        """A JPEG file of `CROPS_PER_STRIP` crops from the first clip that has a face."""
        return _encode_jpeg(np.hstack(list(self.crops[0][:: CROPS_PER_CLIP // CROPS_PER_STRIP])))


TrackingSummaries = dict[str, list[SpeakerTrackingSummary]]  # by tracker


def summarize_tracking(systems: Sequence[SystemScores], needs_eigenlips: bool) -> TrackingSummaries:
    """Summarize the track files of `systems`, with crops for `render_sampled_eigenlips` if `needs_eigenlips`."""
    data_dirs = filter(None, {system.sources.data for system in systems})
    utt2spk = {key: speaker for data_dir in data_dirs for key, speaker in read_utt2spk(data_dir).items()}
    max_clip_count, summaries = EIGENLIP_CLIPS_PER_SPEAKER if needs_eigenlips else 1, {}
    for tracker, shard_paths in _list_track_files(systems).items():
        pending, speakers = dict(utt2spk), dict[str, SpeakerTrackingSummary]()
        for key, track in (entry for path in sorted(shard_paths) if pending for entry in read_tracks(path)):
            if (speaker := pending.pop(key, None)) is not None:  # a trained tracker has a track for each fold
                speakers.setdefault(speaker, SpeakerTrackingSummary(speaker)).add_track(track, max_clip_count)
        if speakers:
            summaries[tracker] = [speakers[name] for name in sorted(speakers, key=make_natural_sort_key)]
    return summaries


def render_utterance_strips(systems: Sequence[SystemScores], utterance_ids: Collection[str]) -> dict[str, bytes]:
    """Render a strip of mouth crops as a JPEG file for each of `utterance_ids` in which a tracker found a face."""
    strips = {}
    for paths in _list_track_files(systems).values():
        if pending := [key for key in utterance_ids if key not in strips]:
            tracks = TrackTable(sorted(paths))
            for key in pending:
                if key in tracks and (track := tracks[key]).valid.any():
                    strips[key] = _encode_jpeg(np.hstack(list(_sample_crops(track, CROPS_PER_STRIP))))
    return strips


def _list_track_files(systems: Sequence[SystemScores]) -> dict[str, set[Path]]:
    files: dict[str, set[Path]] = defaultdict(set)
    for system in systems:
        for tracker, paths in system.sources.tracks.items():
            files[tracker].update(path for path in paths if path.is_file())
    return files


def _sample_crops(track: Track, count: int) -> Pixels:
    """Cut (count, CROP_HEIGHT, CROP_WIDTH, 3) from the valid frames, without the silence at a clip's start and end."""
    valid_indices = np.flatnonzero(track.valid)
    indices = valid_indices[(np.linspace(0.2, 0.8, count) * len(valid_indices)).astype(int)]
    sparse = replace(track, valid=np.isin(np.arange(len(track.valid)), indices))
    return np.asarray(sparse.cut(Region(), CROP_WIDTH, CROP_HEIGHT, colour=True)[indices], np.uint8)


def render_learned_eigenlips(systems: Sequence[SystemScores]) -> dict[str, bytes]:
    """Render the PCA of pixels of each of `systems` that has one in its first fold, as JPEG files by caption."""
    return {
        f"{system.experiment}, {system.system}": _render_components(components[:EIGENLIP_COUNT])
        for system in systems
        for fold in system.sources.folds[:1]
        if (components := read_pixel_pca_components(fold.model)) is not None
    }


def render_sampled_eigenlips(summaries: TrackingSummaries) -> dict[str, bytes]:
    """Render a PCA of each tracker's crops in `summaries`, as JPEG files by caption."""
    images = {}
    for tracker, speakers in summaries.items():
        if clips := [crops for speaker in speakers[:MAX_STRIPS] for crops in speaker.crops]:
            gray = np.concatenate(clips).mean(axis=3, dtype=np.float32).reshape(-1, CROP_HEIGHT * CROP_WIDTH)
            gray = gray[:: len(gray) // 400 + 1]
            gray -= gray.mean(axis=0)
            components = np.linalg.eigh(gray @ gray.T)[1][:, : -EIGENLIP_COUNT - 1 : -1].T @ gray
            caption = f"{len(gray)} crops from the tracker {tracker}; no system uses these components"
            images[caption] = _render_components(components.reshape(-1, CROP_HEIGHT, CROP_WIDTH, 1))
    return images


def _render_components(components: Floats) -> bytes:
    """Tile `components` (N, rows, columns, channels) in a JPEG file, each at full contrast with zero as mid-gray."""
    _, rows, columns, _ = components.shape
    scaled = 127.5 + 127.5 * components / (np.abs(components).max(axis=(1, 2, 3), keepdims=True) + 1e-12)
    rgb = np.broadcast_to(scaled, (*scaled.shape[:3], 3)).astype(np.uint8)
    tiles = (cv2.resize(tile, (80, max(1, 80 * rows // columns)), interpolation=cv2.INTER_CUBIC) for tile in rgb)
    return _encode_jpeg(np.hstack([np.pad(tile, ((0, 0), (0, 8), (0, 0)), constant_values=255) for tile in tiles]))


def _encode_jpeg(image: Pixels) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
