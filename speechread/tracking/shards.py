"""Tracking one shard of utterances, with reuse of the tracks that other shards hold."""

from collections.abc import Container, Iterator, Sequence
from functools import cache
from pathlib import Path

from speechread.corpus.utterance import Utterance
from speechread.runtime.digests import hash_arrays, hash_readable_file, hash_value
from speechread.runtime.shard_cache import ShardCache, ShardFormat
from speechread.runtime.warning_records import record_warnings
from speechread.tracking.store import TrackTable, read_track_index
from speechread.tracking.track import Track
from speechread.tracking.tracker import SegmentTracker


def hash_track(track: Track) -> str:
    return hash_arrays(track.to_arrays())


TRACK_FORMAT = ShardFormat[Track](read_track_index, lambda path: TrackTable([path]), hash_track)


def track_shard(
    tracker: SegmentTracker, utterances: Sequence[Utterance], needed_ids: Container[str], shard_cache: ShardCache[Track]
) -> Iterator[tuple[str, Track]]:
    """Yield the id and track of those `utterances` that are in `needed_ids` or in `shard_cache`.

    The others are kept, since the results of another experiment may use them.
    """
    hash_video = cache(hash_readable_file)

    def describe_clip(utterance: Utterance) -> list[object]:
        video: Path | None = utterance.recording.video
        return [video and hash_video(video), utterance.start, utterance.end, utterance.face]

    condition, parameters = tracker.condition, hash_arrays(tracker.context.parameters)
    bystanders = [(u.speaker, describe_clip(u), condition.describe_utterance(u)) for u in tracker.corpus]
    shared_key = hash_value([parameters, bystanders])
    for group in tracker.group_utterances(utterances):
        is_needed = any(utterance.id in needed_ids for utterance in group)
        if not is_needed and shard_cache.is_empty:
            continue
        inputs = [shared_key, tracker.settings.describe_utterance(group[0]), condition.describe_utterance(group[0])]
        keys = {u.id: hash_value([inputs, list(map(describe_clip, group)), index]) for index, u in enumerate(group)}
        cached = {name: item for name, key in keys.items() if (item := shard_cache.find_item(name, key))}
        if len(cached) == len(group):
            yield from ((name, shard_cache.add_reused(name, item, is_needed)) for name, item in cached.items())
        elif is_needed:
            with record_warnings() as warnings:
                tracks = tracker.track_group(group)
            for (name, key), track in zip(keys.items(), tracks, strict=True):
                yield name, shard_cache.add_computed(name, key, track, warnings if name == group[0].id else ())
