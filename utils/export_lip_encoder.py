"""Write the network of a trained `lipreader` system as a lip encoder; docs/lip_encoder.md has the whole command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from speechread.corpus.data_dir import read_data_dir
from speechread.errors import SpeechreadError
from speechread.networks.lipreader.bundled import ENCODER_PATH, EncoderFile, VideoIdentity
from speechread.results.sources import ScoreSources
from speechread.runtime.command import run_main
from speechread.systems.lipreader_recognizer import LipreaderRecognizer
from speechread.systems.store import load_recognizer


def main(
    scores: Annotated[Path, Argument(help="The system's score directory, such as OUT/scores/unseen/lips_convolution")],
    out: Annotated[Path, Option(help="The encoder's file; by default, it replaces the bundled one")] = ENCODER_PATH,
) -> None:
    fold = ScoreSources.load(scores).folds[0]
    recognizer = load_recognizer(fold.models / "tuned" / "model")  # trained without the development set
    if not isinstance(recognizer, LipreaderRecognizer):
        raise SpeechreadError(f"{scores} is of a system of kind {recognizer.system.kind}; expected lipreader")
    videos = {utterance.recording.video for utterance in read_data_dir(fold.split / "train", fold.train_tasks)}
    identities = [VideoIdentity.from_file(video) for video in videos if video]
    EncoderFile(recognizer.system.network, recognizer.network_parameters, identities).write_file(out)
    print(f"Wrote {out}: {out.stat().st_size / 1e6:.1f} MB, trained on {len(identities)} videos")


if __name__ == "__main__":
    run_main(main, __doc__)
