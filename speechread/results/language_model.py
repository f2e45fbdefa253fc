"""The perplexity and out-of-vocabulary rate of a system's language model."""

from collections.abc import Iterator
from pathlib import Path

from speechread.corpus.data_dir import read_data_dir
from speechread.files import write_tsv
from speechread.results.sources import ScoreSources
from speechread.systems.stages import find_model
from speechread.systems.store import read_language_model

COLUMNS = ("test_set", "fold", "partition", "perplexity", "oov_rate", "count", "lm_weight", "insertion_penalty")


def write_language_model_scores(directory: Path, sources: ScoreSources) -> None:
    """Write language_model.tsv in the score `directory`, unless the system of `sources` has no language model."""
    if rows := list(_iter_rows(sources)):
        write_tsv(directory / "language_model.tsv", COLUMNS, rows)


def _iter_rows(sources: ScoreSources) -> Iterator[dict[str, object]]:
    for fold in sources.folds:
        for partition, stage in (("dev", "tuned"), ("test", "final")):  # the final model may have seen dev
            sentences = [utterance.words for utterance in read_data_dir(fold.split / partition, fold.test_tasks)]
            if any(sentences) and (stored := read_language_model(find_model(fold.models, stage))):
                perplexity, word_count, oov_count = stored.model.score_text(sentences, stored.vocabulary)
                scores = f"{perplexity:.2f}", f"{100 * oov_count / word_count:.2f}", word_count
                values = fold.test_set, fold.name, partition, *scores, stored.lm_weight, stored.insertion_penalty
                yield dict(zip(COLUMNS, values, strict=True))
