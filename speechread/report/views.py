"""report.html, and its directory of tables and plots."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from speechread.corpus.data_dir import read_data_dir
from speechread.corpus.utterance import Utterance
from speechread.files import write_directory_atomically, write_lines
from speechread.report import details, run_metadata, tracking_images
from speechread.report.formats import SYNTHETIC_LABEL, Cell, ReportTable, format_csv, format_latex, format_markdown
from speechread.report.headline import HEADLINE_FILE, Headline, HeadlineScore
from speechread.report.labels import LABELS_FILE, MAX_PAGE_SUSPECTS, LabelReview, iter_baseline_warnings
from speechread.report.language_model import describe_language_model
from speechread.report.layout import TableLayout
from speechread.report.page import render_page
from speechread.report.section import ExperimentSection, build_section
from speechread.report.tables import LAYOUTS_FILE, describe_condition
from speechread.report.utterances import format_recording_url
from speechread.results.seed_averages import merge_seeds
from speechread.results.system_scores import SystemScores
from speechread.results.warning_summary import group_warnings_by_kind, read_corpus_notes
from speechread.runtime.warning_records import emit_warning
from speechread.scoring.intervals import select_unit


def write_report(
    page: Path,
    tables: Path,
    scores: Sequence[Path],
    layouts: Mapping[str, TableLayout],
    title: str,
    reader_log: Path | None,
    label_files: Sequence[tuple[str, Path]] = (),
) -> None:
    """Write the report of one run, as `write_page` does.

    Args:
        scores: Its current score directories, whose paths end in EXPERIMENT/SYSTEM.
        reader_log: The log of `prepare_data`, which describes the corpus.
        label_files: As for `LabelReview.from_files`.
    """
    systems = merge_seeds([system for system in map(SystemScores, scores) if system.summary])
    corpus_notes = read_corpus_notes(reader_log) if reader_log else []
    omissions, labels = list(_describe_stale_scores(scores)), LabelReview.from_files(label_files)
    write_page(page, tables, systems, layouts, title, corpus_notes, omissions, labels=labels)


def write_page(
    page: Path,
    tables: Path,
    systems: Sequence[SystemScores],
    layouts: Mapping[str, TableLayout],
    title: str,
    corpus_notes: Sequence[str] = (),
    omissions: Sequence[str] = (),
    baseline: str | None = None,
    labels: LabelReview | None = None,
) -> None:
    """Write the HTML report on `systems`, and its tables and plots as files.

    Args:
        page: The path of report.html.
        tables: The directory for tables and plots, next to `page`. It is replaced atomically.
        layouts: By experiment; one without an entry gets the default.
        title: Such as the recipe's name.
        corpus_notes: Lines that describe the corpus; the last is the subtitle.
        omissions: Lines that name scores that the page leaves out.
        baseline: As for `build_section`.
        labels: The ranking of the corpus' texts.
    """
    names = dict.fromkeys(system.experiment for system in systems)
    experiments = {name: [system for system in systems if system.experiment == name] for name in names}
    labels = labels or LabelReview([], [])
    label_warnings = [*iter_baseline_warnings(experiments), *labels.iter_warnings(f"{tables.name}/{LABELS_FILE}")]
    for record in label_warnings:  # the console summary reads them from this job's log
        emit_warning(record)
    warnings = group_warnings_by_kind([*label_warnings, *(record for system in systems for record in system.warnings)])
    with write_directory_atomically(tables) as directory:
        if labels.rows:
            write_lines(directory / LABELS_FILE, [format_csv(labels.build_table())])
        sections = [build_section(directory, experiments[n], layouts.get(n, TableLayout()), baseline) for n in names]
        for section in sections:
            _write_section(directory, section, experiments[section.name])
        rows: list[list[Cell]] = [
            [kind, warning.subject, warning.text] for kind in warnings for warning in warnings[kind]
        ]
        write_lines(directory / "faults.csv", [format_csv(ReportTable("", "", ["kind", "of", "message"], rows))])
        write_lines(directory / LAYOUTS_FILE, [json.dumps({name: layouts[name].model_dump() for name in layouts})])
    eigenlips = tracking_images.render_learned_eigenlips(systems)
    tracking = tracking_images.summarize_tracking(systems, needs_eigenlips=not eigenlips)
    unused = [f"{n}: {text}." for n in names if (text := details.describe_unused_utterances(experiments[n][0]))]
    corpora = {path: read_data_dir(path) for path in filter(None, {system.sources.data for system in systems})}
    html = render_page(
        title=title,
        synthetic=SYNTHETIC_LABEL if any(system.has_note("synthetic") for system in systems) else "",
        corpus=corpus_notes,
        sections=sections,
        directory=tables.name,
        warnings=warnings,
        omissions=[*unused, *omissions],
        versions=run_metadata.collect_versions(systems),
        configs=run_metadata.format_run_configs(systems),
        tracking=tracking,
        eigenlips=eigenlips or tracking_images.render_sampled_eigenlips(tracking),
        max_strips=tracking_images.MAX_STRIPS,
        clips=_collect_clips(sections, experiments, corpora),
        labels=labels,
        suspect_urls=_collect_urls(corpora.values(), {row.utterance for row in labels.suspects[:MAX_PAGE_SUSPECTS]}),
        max_suspects=MAX_PAGE_SUSPECTS,
    )
    write_lines(page, [html])


def _write_section(directory: Path, section: ExperimentSection, systems: Sequence[SystemScores]) -> None:
    name, suffix = section.name, section.scores.synthetic_suffix
    write_lines(directory / f"{name}.md", [section.scores.format_markdown(name)])
    if "speaker_id" in section.scores.metrics:
        tables = (table for group in section.confusions.values() for table in group)
        blocks = (f"### {table.caption}{suffix}\n\n{format_markdown(table)}\n" for table in tables)
        write_lines(directory / f"{name}.confusions.md", blocks)
    for table in section.tables:
        labeled = replace(
            table, caption=table.caption + suffix, headers=[table.headers[0] + suffix, *table.headers[1:]]
        )
        write_lines(directory / name / f"{table.file_stem}.csv", [format_csv(labeled)])
        write_lines(directory / name / f"{table.file_stem}.tex", [format_latex(labeled)])
    write_lines(directory / name / HEADLINE_FILE, [_build_headline(section, systems).model_dump_json(indent=1)])


def _build_headline(section: ExperimentSection, systems: Sequence[SystemScores]) -> Headline:
    tables, scores = section.scores, []
    for (test_set, condition), cells in tables.select_headline_scores(tables.metrics[0]).items():
        tested = filter(None, (system.load_counts(tables.metrics[0]).get(test_set) for system in systems))
        speakers = list({name for counts in next(tested).by_condition.values() for name in counts.speakers})
        new_speaker_count = len(speakers) if select_unit(systems[0].metadata.new_speakers, speakers) == "speaker" else 0
        label, by_system = describe_condition(test_set, condition), {name: str(cell) for name, cell in cells.items()}
        scores.append(HeadlineScore(test_set, condition, label, new_speaker_count, by_system))
    return Headline(
        experiment=section.name,
        title=section.title,
        metric=tables.metrics[0],
        data_label=SYNTHETIC_LABEL if tables.is_synthetic else "",
        remark=" ".join(filter(None, [tables.encoder_remark, tables.layout.remark, describe_language_model(systems)])),
        has_published_figures=bool(tables.layout.published),
        table=[section.headline.headers, *([str(cell) for cell in row] for row in section.headline.rows)],
        scores=scores,
        rankings=section.rankings,
        variant_verdicts=[sentence for view in section.headline_variants for sentence in view.sentences],
        notes=section.headline_notes,
        warnings=[record for system in systems for record in system.warnings],
    )


def _collect_clips(
    sections: Sequence[ExperimentSection],
    experiments: Mapping[str, Sequence[SystemScores]],
    corpora: Mapping[Path, Sequence[Utterance]],
) -> dict[str, dict[str, tuple[str, bytes | None]]]:
    """Return the recording's URL and the mouth strip of each worst utterance, by experiment and utterance id."""
    clips = {}
    for section in sections:
        systems = experiments[section.name]
        ids = {item.utterance for worst in section.worst_utterances.values() for item in worst}
        urls = _collect_urls([corpora[data_dir]] if (data_dir := systems[0].sources.data) else [], ids)
        strips = tracking_images.render_utterance_strips(systems, ids)
        clips[section.name] = {key: (urls.get(key, ""), strips.get(key)) for key in ids}
    return clips


def _collect_urls(corpora: Iterable[Sequence[Utterance]], utterance_ids: Collection[str]) -> dict[str, str]:
    return {u.id: format_recording_url(u) for corpus in corpora for u in corpus if u.id in utterance_ids}


def _describe_stale_scores(scores: Sequence[Path]) -> Iterator[str]:
    current = {path.resolve() for path in scores}
    roots = {path.parents[1] for path in current}
    for path in sorted({file.parent for root in roots for file in root.glob("*/[!.]*/summary.tsv")} - current):
        yield f"{path.parent.name}, {path.name}: the code, settings or data behind these earlier scores have changed."
