"""Compute one feature for one shard, from its audio, its tracks, or the output of a user's rule or program."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.config.settings import parse_settings
from speechread.corpus.data_dir import read_data_dir, read_selected_ids
from speechread.corpus.utterance import select_shard
from speechread.errors import SpeechreadError
from speechread.features.feature import Feature
from speechread.features.front_end import FrontEnd, FrontEndSettings
from speechread.features.shards import INDEX_FILE, STREAM_FORMAT, compute_shard
from speechread.features.store import write_streams
from speechread.files import read_arrays, write_lines
from speechread.runtime.command import run_main
from speechread.runtime.shard_cache import ShardCache


def main(
    front_end: Annotated[str, Option(help="The feature's name, its settings and its tracker's, as JSON")],
    out: Annotated[Path, Option(help="The output directory for feats.ark and feats.scp")],
    tracks: Annotated[Path | None, Option(help="The shard's tracks, for a video feature")] = None,
    learned: Annotated[Path | None, Option(help="Parameters from train_tracker, to store with the features")] = None,
    data: Annotated[Path | None, Option(help="A data directory, for an audio feature")] = None,
    own: Annotated[Path | None, Option(help="The output directory of a user's rule")] = None,
    media: Annotated[Path | None, Option(help="That rule's input directory, from write_media")] = None,
    precomputed: Annotated[str | None, Option(help="For precomputed features of --data, the condition's name")] = None,
    corpus: Annotated[Path | None, Option(help="For those, the data directory of the whole corpus")] = None,
    reference: Annotated[list[Path] | None, Option(help="A clean shard that this must differ from; repeatable")] = None,
    needed: Annotated[list[str] | None, Option(help="Compute only DATA_DIR[=TASK,...]; repeatable")] = None,
    reuse: Annotated[list[str] | None, Option(help="A glob of shards to copy features from; repeatable")] = None,
    settings_key: Annotated[str, Option(help="Copy only from shards that were written with this key")] = "",
    shard: int = 0,
    shards: int = 1,
) -> None:
    settings = parse_settings(FrontEndSettings, front_end)
    feature = settings.feature.pin_weights()
    settings = settings.model_copy(update={"feature": feature})
    if feature.is_rule_based and own and media:
        from speechread.features.user.exchange import import_rule_output

        import_rule_output(out, own, media, reference or (), rate=feature.rate)
    elif precomputed and data and corpus:
        write_streams(
            out, feature.iter_streams(precomputed, read_data_dir(data), read_data_dir(corpus), reference or ())
        )
    else:
        utterance_ids, load_clip = _open_clips(feature, tracks, data, shard, shards)
        needed_ids = read_selected_ids(needed) if needed else set(utterance_ids)
        shard_cache = ShardCache(STREAM_FORMAT, settings_key, reuse or ())
        write_streams(out, compute_shard(feature, utterance_ids, load_clip, needed_ids, shard_cache))
        write_lines(out / INDEX_FILE, [shard_cache.format_index()])
        print(shard_cache.format_counts())
    FrontEnd(settings, read_arrays(learned) if learned else {}).write_files(out)


def _open_clips(
    feature: Feature, tracks: Path | None, data: Path | None, shard: int, shards: int
) -> tuple[list[str], Callable[[str], object]]:
    """Return the shard's utterance ids, and a function that loads the track or waveform of one."""
    if feature.modality == "video" and tracks:
        from speechread.tracking.store import TrackTable

        return list(table := TrackTable([tracks])), table.__getitem__
    if feature.modality == "audio" and data:
        from speechread.media.audio import read_utterance_audio

        utterances = {utterance.id: utterance for utterance in select_shard(read_data_dir(data), shard, shards)}
        return list(utterances), lambda utterance_id: read_utterance_audio(utterances[utterance_id])
    raise SpeechreadError("a video feature needs --tracks, and an audio feature --data")


if __name__ == "__main__":
    run_main(main, __doc__)
