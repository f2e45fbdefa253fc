"""Checking and describing the resolved settings of a run on a user's corpus."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from speechread.corpus.grammar import ArpaGrammar, FstGrammar, Grammar, NgramGrammar, PatternGrammar, SlotGrammar
from speechread.corpus.lexicon import read_lexicon
from speechread.corpus.splits import Split
from speechread.corpus.utterance import Utterance
from speechread.corpus.words import normalize_word
from speechread.errors import SpeechreadError, format_names

# An import at run time would make the data directory's digest depend on the code of every system.
if TYPE_CHECKING:
    from speechread.plan.recipe import Experiment, Recipe
    from speechread.systems.system import System


def describe_experiment(recipe: Recipe, experiment: Experiment, utterances: list[Utterance]) -> str:
    """Describe the split of `utterances`, the model sizes and the grammar that `experiment` of `recipe` uses."""
    sentences = []
    if split := recipe.define.splits.get(experiment.split):
        with suppress(SpeechreadError):  # the job that splits the corpus reports an invalid split
            sentences.append(_describe_split(split, utterances))
    has_word_times = any(u.timed_words for u in utterances)
    systems = _collect_systems(recipe, [experiment])
    sizes = {name: _describe_size(system, recipe, has_word_times) for name, system in sorted(systems.items())}
    for size in dict.fromkeys(filter(None, sizes.values())):
        sentences.append(f"{format_names([name for name in sizes if sizes[name] == size])}: {size}.")
    return " ".join([*sentences, f"Grammar: {_describe_grammar(recipe.grammar, utterances)}."])


def check_lexicon(recipe: Recipe, utterances: list[Utterance]) -> None:
    """Reject `recipe.lexicon` if no selected system uses it, or if it lacks a training word of `utterances`."""
    if recipe.lexicon is None or not recipe.lexicon.is_file():
        return
    experiments = [entry for name, entry in recipe.define.experiments.items() if name in recipe.experiments]
    systems = _collect_systems(recipe, experiments).values()
    has_word_times = all(u.timed_words for u in utterances)
    if any(system.is_lexicon_required for system in systems):
        vocabulary = {word for u in utterances if u.task != "test" for word in u.words}
        if missing := sorted(vocabulary - read_lexicon(recipe.lexicon, vocabulary).keys()):
            raise SpeechreadError(f"lexicon: {recipe.lexicon} lacks {format_names(missing)}; add a line for each")
    elif systems and (has_word_times or not any(map(_is_sized_by_duration, systems))):
        raise SpeechreadError(
            "lexicon: no selected system uses it; remove it, or select a system with units: {kind: phones}"
        )


def check_word_lists(recipe: Recipe, utterances: list[Utterance]) -> None:
    """Reject `recipe.keywords` and `cut_words`, which are lowercased, if they match a cased word of `utterances`."""
    cased_words = {word for u in utterances for word in u.words if word != word.lower()}
    for key, words in (("keywords", recipe.keywords), ("cut_words", recipe.cut_words)):
        if conflicts := sorted(word for word in cased_words if normalize_word(word) in words):
            raise SpeechreadError(
                f"{key}: this list ignores case, so it cannot select the case-sensitive {format_names(conflicts)}; "
                "remove them from it, or add reader='{case_sensitive: false}'"
            )


def _collect_systems(recipe: Recipe, experiments: Iterable[Experiment]) -> dict[str, System]:
    """Collect the systems of `experiments` and their transitive dependencies. Undefined names are skipped."""
    pending = [entry.stand_ins.get(name, name) for entry in experiments for name in recipe.systems or entry.systems]
    systems: dict[str, System] = {}
    while pending:
        if (name := pending.pop()) not in systems and name in recipe.define.systems:
            systems[name] = recipe.define.systems[name]
            pending += systems[name].dependency_names
    return systems


def _is_sized_by_duration(system: System) -> bool:
    settings = system.model_dump()
    return system.kind == "hmm" and not settings["align_with"] and bool(settings["units"].get("seconds_per_state"))


def _describe_split(split: Split, utterances: list[Utterance]) -> str:
    train_count, dev_count, test_count = map(len, vars(split.preview_first_fold(utterances)).values())
    folds = f"{split.fold_count} folds, pooled; in the first, " * (split.fold_count > 1)
    counts = f"{train_count} training, {dev_count} development and {test_count} test utterances"
    return f"Split: {folds}{counts}{'; the tested model also trains on the development data' * split.refit}."


def _describe_size(system: System, recipe: Recipe, has_word_times: bool) -> str | None:
    settings = system.model_dump()
    if system.kind == "hybrid":
        return f"at least {settings['hours']:g} hours of augmented copies"
    if system.kind != "hmm":
        return None
    units = settings["units"]
    if settings["align_with"]:
        description = f"the units of {settings['align_with']}"
    elif _is_sized_by_duration(system) and (has_word_times or recipe.lexicon or settings["estimate_word_times"]):
        description = f"words of a state for each {1000 * units['seconds_per_state']:g} ms"
    else:
        description = f"{units['kind']} of {units['states']} states"
    return f"{description}, up to {settings['training']['gaussians']} Gaussians a state"


def _describe_grammar(grammar: Grammar, utterances: list[Utterance]) -> str:
    match grammar:
        case FstGrammar() | ArpaGrammar():
            return grammar.file.name
        case NgramGrammar():
            return f"a {grammar.order}-gram language model of the training text"
        case SlotGrammar():
            return f"{len(grammar.slots)} slots"
        case PatternGrammar() if len({len(u.words) for u in utterances if u.task != "test"}) == 1:
            return "sentences of one length"
    return "a loop of the words"
