"""Write the training and development data of one fold for a user's system."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from speechread.config.settings import parse_settings
from speechread.corpus.data_dir import read_data_dir
from speechread.export.training_data import collect_alignments, write_labeled_clips, write_pdf_table
from speechread.export.user_media import VideoSourceSettings
from speechread.features.front_end import load_utterance_features
from speechread.features.user.media_settings import MediaSettings
from speechread.files import write_directory_atomically
from speechread.runtime.command import run_main
from speechread.systems.protocols import StateScorer, require_capability
from speechread.systems.store import load_training_result


def main(
    split: Annotated[Path, Option(help="The directory of a fold's data directories")],
    out: Annotated[Path, Option(help="The output directory for train/, dev/ and pdfs.txt")],
    media: Annotated[str, Option(help="Which media to write, as JSON")] = "{}",
    video: Annotated[list[str] | None, Option(help="Tracks or a video condition, as JSON; repeatable")] = None,
    corpus: Annotated[Path | None, Option(help="The data directory that bystanders come from")] = None,
    task: Annotated[list[str] | None, Option(help="Only this corpus task; repeatable")] = None,
    aligner: Annotated[Path | None, Option(help="The output of train_system, for alignments")] = None,
    features: Annotated[list[Path] | None, Option(help="A feature shard of --aligner; repeatable")] = None,
    stage: Annotated[Literal["tuned", "refit"], Option(help="refit moves dev into train")] = "tuned",
) -> None:
    train, dev = (read_data_dir(split / name, task or ()) for name in ("train", "dev"))
    partitions = {"train": train + dev, "dev": []} if stage == "refit" else {"train": train, "dev": dev}
    settings, bystanders = parse_settings(MediaSettings, media), read_data_dir(corpus) if corpus else []
    videos = [parse_settings(VideoSourceSettings, entry) for entry in video or ["{}"]]
    sources = [entry.create_clip_source(settings, bystanders) for entry in videos]
    with write_directory_atomically(out) as temporary_path:
        recognizer, alignments = None, {}
        if aligner:
            result = load_training_result(aligner / ("final" if stage == "refit" else "tuned"))
            samples = load_utterance_features(features or [], partitions["dev"])[: len(partitions["dev"])]
            recognizer, alignments = result.recognizer, collect_alignments(result, samples)
            write_pdf_table(temporary_path / "pdfs.txt", require_capability(recognizer, StateScorer).topology)
        for name, utterances in partitions.items():
            write_labeled_clips(temporary_path / name, out / name, utterances, sources, recognizer, alignments)


if __name__ == "__main__":
    run_main(main, __doc__)
