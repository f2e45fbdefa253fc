"""Track the mouth in one shard of a data directory."""

from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.config.settings import parse_settings
from speechread.corpus.data_dir import read_data_dir, read_selected_ids
from speechread.corpus.utterance import select_shard
from speechread.files import read_arrays
from speechread.media.conditions.video_conditions import AnyVideoCondition
from speechread.runtime.command import run_main
from speechread.runtime.shard_cache import ShardCache
from speechread.tracking.shards import TRACK_FORMAT, track_shard
from speechread.tracking.store import write_tracks
from speechread.tracking.tracker import AnyTracker, SegmentTracker, TrackerContext


def main(
    data: Annotated[Path, Option()],
    out: Annotated[Path, Option(help="An .npz file")],
    tracker: Annotated[str, Option(help="The tracker's settings, as JSON")] = '{"kind": "mesh"}',
    learned: Annotated[Path | None, Option(help="The parameters from train_tracker")] = None,
    condition: Annotated[str, Option(help="A video condition, as JSON")] = '{"kind": "untouched"}',
    condition_name: Annotated[str, Option(help="The video condition's name, for warnings")] = "",
    corpus: Annotated[Path | None, Option(help="The data directory that bystanders come from; else --data")] = None,
    needed: Annotated[list[str] | None, Option(help="Track only DATA_DIR[=TASK,...]; repeatable")] = None,
    reuse: Annotated[list[str] | None, Option(help="A glob of shards to copy tracks from; repeatable")] = None,
    settings_key: Annotated[str, Option(help="Copy only from shards that were written with this key")] = "",
    shard: int = 0,
    shards: int = 1,
    seed: int = 0,
    face_models: Path | None = None,
) -> None:
    all_utterances = read_data_dir(data)
    utterances = select_shard(all_utterances, shard, shards)
    context = TrackerContext(face_models, read_arrays(learned) if learned else {})
    settings, video_condition = parse_settings(AnyTracker, tracker), parse_settings(AnyVideoCondition, condition)
    settings.check_settings(all_utterances)
    bystanders = (read_data_dir(corpus) if corpus else all_utterances) if video_condition.has_bystander else []
    segment_tracker = SegmentTracker(settings, context, video_condition, seed, bystanders, condition_name)
    needed_ids = read_selected_ids(needed) if needed else {utterance.id for utterance in utterances}
    shard_cache = ShardCache(TRACK_FORMAT, settings_key, reuse or ())
    write_tracks(out, track_shard(segment_tracker, utterances, needed_ids, shard_cache), shard_cache.format_index)
    print(shard_cache.format_counts())


if __name__ == "__main__":
    run_main(main, __doc__)
