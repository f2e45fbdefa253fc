"""Write the development or test clips that a user's system decodes, with opaque ids and without text."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from speechread.arrays import create_rng
from speechread.augmentation.augmenter import AugmentationSettings, Augmenter
from speechread.config.settings import parse_settings
from speechread.corpus.data_dir import read_data_dir
from speechread.export.media_directory import write_clips
from speechread.export.user_media import FoldNoise, VideoSourceSettings
from speechread.features.user.media_settings import MediaSettings
from speechread.files import write_directory_atomically
from speechread.media.conditions.audio_conditions import AudioCondition
from speechread.runtime.command import run_main


def main(
    data: Annotated[Path, Option(help="The data directory of the whole corpus")],
    split: Annotated[Path, Option(help="The directory of a fold's data directories")],
    partition: Annotated[Literal["dev", "test"], Option()],
    out: Annotated[Path, Option(help="The output directory for the clips, utt2spk, and wav.scp or video.scp")],
    media: Annotated[str, Option(help="Which media to write, as JSON")] = "{}",
    video: Annotated[str, Option(help="The tracks or the video condition, as JSON")] = "{}",
    task: Annotated[list[str] | None, Option(help="Only this corpus task; repeatable")] = None,
    condition: Annotated[str, Option(help="An audio condition with one SNR, as JSON")] = "{}",
    variation: Annotated[str | None, Option(help="Augmentation settings instead of --condition, as JSON")] = None,
    seed: Annotated[str, Option(help="The random seed of --variation")] = "0",
) -> None:
    corpus, utterances = read_data_dir(data), read_data_dir(split / partition, task or ())
    source = parse_settings(VideoSourceSettings, video).create_clip_source(parse_settings(MediaSettings, media), corpus)
    noise, augmenter = FoldNoise.from_split(split, corpus), None
    waveforms = noise.iter_waveforms(parse_settings(AudioCondition, condition), utterances, partition)
    if variation:
        train = read_data_dir(split / "train")
        augmenter = Augmenter(parse_settings(AugmentationSettings, variation), train, {}, create_rng(seed, "media"))
    with write_directory_atomically(out) as temporary_path:
        write_clips(temporary_path, source.iter_clips(utterances, waveforms, augmenter, has_opaque_ids=True), out)


if __name__ == "__main__":
    run_main(main, __doc__)
