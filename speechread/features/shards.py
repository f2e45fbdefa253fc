"""Computing one shard of a feature, with reuse of the streams that other shards hold."""

from collections.abc import Callable, Container, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from speechread.errors import SpeechreadError
from speechread.features.feature import Feature
from speechread.features.store import StreamTable
from speechread.features.stream import Stream
from speechread.runtime.digests import hash_arrays
from speechread.runtime.shard_cache import ShardCache, ShardFormat
from speechread.runtime.warning_records import record_warnings

if TYPE_CHECKING:
    from speechread.media.audio import Waveform
    from speechread.tracking.track import Track

INDEX_FILE = "clips.json"


def hash_clip(clip: Waveform | Track) -> str:
    """Hash everything that a feature can read from `clip`."""
    if hasattr(clip, "to_arrays"):  # `isinstance` would load OpenCV or FFmpeg
        return hash_arrays(clip.to_arrays())
    return hash_arrays({"samples": clip.samples, "start": np.array(clip.start, float)})


def hash_stream(stream: Stream) -> str:
    """Hash `stream` in the types in which a shard stores it."""
    times = np.asarray(stream.times, float)
    return hash_arrays({"values": np.asarray(stream.values, np.float32), "times": times, "valid": stream.valid})


STREAM_FORMAT = ShardFormat[Stream](
    lambda directory: (directory / INDEX_FILE).read_text("utf-8"), lambda path: StreamTable([path]), hash_stream
)


def compute_shard(
    feature: Feature,
    utterance_ids: Sequence[str],
    load_clip: Callable[[str], Any],
    needed_ids: Container[str],
    shard_cache: ShardCache[Stream],
) -> Iterator[tuple[str, Stream]]:
    """Yield the id and stream of those `utterance_ids` that are in `needed_ids` or in `shard_cache`, in order.

    `load_clip` returns the waveform or the track of an utterance id.
    """
    keys = {} if shard_cache.is_empty else {name: hash_clip(load_clip(name)) for name in utterance_ids}
    cached_ids = {name for name, key in keys.items() if shard_cache.find_item(name, key)}

    def iter_missing_clips() -> Iterator[Any]:
        for name in utterance_ids:
            if name in needed_ids and name not in cached_ids:
                clip = load_clip(name)
                keys[name] = keys.get(name) or hash_clip(clip)
                yield clip

    computed = None  # a feature may load a model, even for no clips
    for name in utterance_ids:
        if name in cached_ids:
            if (cached := shard_cache.find_item(name, keys[name])) is None:
                raise SpeechreadError(f"the stored features of {name} changed during this job; run again")
            yield name, shard_cache.add_reused(name, cached, name in needed_ids)
        elif name in needed_ids:
            with record_warnings() as warnings:
                stream = next(computed := computed or feature.compute_batch(iter_missing_clips()))
            yield name, shard_cache.add_computed(name, keys[name], stream, warnings)
