"""Write the clips from which a user's rule computes features."""

from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from speechread.arrays import create_rng
from speechread.augmentation.augmenter import AugmentationSettings, Augmenter
from speechread.config.settings import parse_settings
from speechread.corpus.data_dir import read_data_dir
from speechread.corpus.utterance import select_shard
from speechread.export.media_directory import write_clips
from speechread.export.user_media import FoldNoise, VideoSourceSettings
from speechread.features.user.media_settings import MediaSettings
from speechread.files import write_directory_atomically
from speechread.media.conditions.audio_conditions import AudioCondition
from speechread.runtime.command import run_main


def main(
    data: Annotated[Path, Option(help="The data directory of the clips, or with --split of the whole corpus")],
    out: Annotated[Path, Option(help="The output directory for the clips, and wav.scp or video.scp")],
    media: Annotated[str, Option(help="Which media to write, as JSON")] = "{}",
    video: Annotated[str, Option(help="The tracks or the video condition, as JSON")] = "{}",
    corpus: Annotated[Path | None, Option(help="The data directory that bystanders come from; else --data")] = None,
    split: Annotated[Path | None, Option(help="A fold's data directories, for --condition or --variation")] = None,
    pairs: Annotated[
        Path | None, Option(help="The output of compose_pairs, for --condition instead of --split")
    ] = None,
    condition: Annotated[str | None, Option(help="An audio condition with one SNR, as JSON")] = None,
    variation: Annotated[str | None, Option(help="Augmentation settings for the train and dev sets, as JSON")] = None,
    # Typer makes a `bool` a flag, which rejects a job's `--identify=True`.
    identify: Annotated[Literal[False, True], Option(help="Exclude the fold's speakers from generated babble")] = False,
    seed: str = "0",
    shard: int = 0,
    shards: int = 1,
) -> None:
    settings, utterances = parse_settings(MediaSettings, media), read_data_dir(data)
    bystanders = read_data_dir(corpus) if corpus else utterances
    source = parse_settings(VideoSourceSettings, video).create_clip_source(settings, bystanders)
    if variation and split:
        train, dev = (read_data_dir(split / partition) for partition in ("train", "dev"))
        augmenter = Augmenter(parse_settings(AugmentationSettings, variation), train, {}, create_rng(seed, "media"))
        clips = source.iter_clips(train + dev, None, augmenter, has_speed_perturbation=settings.frames == "none")
    elif condition and split:
        dev, test = (read_data_dir((pairs or split) / partition) for partition in ("dev", "test"))
        noise, audio = FoldNoise.from_split(split, utterances, identify), parse_settings(AudioCondition, condition)
        waveforms = chain(noise.iter_waveforms(audio, dev, "dev"), noise.iter_waveforms(audio, test, "test"))
        clips = source.iter_clips(dev + test, waveforms)
    else:
        clips = source.iter_clips(select_shard(utterances, shard, shards))
    with write_directory_atomically(out) as temporary_path:
        write_clips(temporary_path, clips, out)


if __name__ == "__main__":
    run_main(main, __doc__)
