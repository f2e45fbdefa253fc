"""Count one system's errors in one experiment, pooled over the folds."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.config.settings import parse_settings
from speechread.files import write_lines
from speechread.results.score_directory import ScoringSettings, write_scores
from speechread.results.sources import FoldSources, ScoreSources
from speechread.runtime.command import run_main
from speechread.runtime.libraries import PYTHON, get_version


def main(
    scoring: Annotated[str, Option(help="JSON: experiment, system, and outcomes (decode's files by test set)")],
    out: Annotated[Path, Option(help="The output directory for the counts and scores")],
    data: Annotated[Path | None, Option(help="The whole corpus' data directory")] = None,
    fold: Annotated[
        list[str] | None, Option(help="A test set's split, models and features, as JSON; repeat it")
    ] = None,
    tracks: Annotated[
        list[str] | None, Option(help="TRACKER=FILE of a track shard that the system used; repeat it")
    ] = None,
    log: Annotated[list[Path] | None, Option(help="The log of an upstream job; repeat it")] = None,
) -> None:
    shards = defaultdict(list)
    for tracker, file in (entry.split("=", maxsplit=1) for entry in tracks or []):
        shards[tracker].append(file)
    sources = parse_settings(
        ScoreSources,
        {"data": data, "folds": [parse_settings(FoldSources, entry) for entry in fold or []], "tracks": shards},
    )
    settings = parse_settings(ScoringSettings, scoring)
    write_scores(out, settings, sources, log or [])
    if settings.config.get("grammar", {}).get("kind") in ("arpa", "ngram"):
        from speechread.results.language_model import write_language_model_scores

        write_language_model_scores(out, sources)
    versions = {
        key.removeprefix("library:"): value for key, value in settings.made_from.items() if key.startswith("library:")
    }
    versions |= {name: version for name in (PYTHON, "speechread") if (version := get_version(name))}
    write_lines(out / "versions.json", [json.dumps(versions, indent=1)])


if __name__ == "__main__":
    run_main(main, __doc__)
