"""The paths of a run's outputs, relative to `out`."""

CORPUS = "corpus"
DATA = "data/all"
COLUMNS = "data/columns.tsv"
AUDIO = "data/audio"
SPLIT = "data/splits/{split}/{fold}"
PAIRS = "data/pairs/{split}/{fold}/{staging}"

# Trained outputs are under their fold. A scope is a fold, its composed pairs, or SHARED if no training is involved.
FOLD = "folds/{split}/{fold}"
FOLD_PAIRS = FOLD + "/pairs/{staging}"
SHARED = "shared"
TRACKER = FOLD + "/trackers/{tracker}.npz"
TRACKS = "{scope}/tracks/{tracker}/{video}/{shard}.npz"
FEATURES = "{scope}/features/{feature}/{video}/{shard}"
# A user's rule converts MEDIA to USER_FEATURES. The path after the feature's name is its wildcard {condition}.
MEDIA = "media/{feature}/{scope}/{video}/{shard}"
USER_FEATURES = "own/{feature}/{scope}/{video}/{shard}"
# A user's system: one rule converts TRAINING_DATA to USER_MODEL, and another TEST_MEDIA to USER_OUTPUT.
TRAINING_DATA = "media/{system}/{rule_fold}/training"
USER_MODEL = "own/{system}/{rule_fold}/model"
TEST_MEDIA = "media/{system}/{rule_fold}/test/{partition}@{condition}"
USER_OUTPUT = "own/{system}/{rule_fold}/test/{partition}@{condition}"
RULE_SCORES = FOLD + "/state_scores/{system}/{subset}/{condition}/{partition}"
HYPOTHESES = FOLD + "/hypotheses/{experiment}/{system}/{test_set}/{noise}.jsonl"
ACOUSTIC_MODELS = FOLD + "/acoustic/{system}/{subset}"
MODELS = FOLD + "/models/{system}/{subset}"
PHONES = FOLD + "/phones/{system}/{subset}.txt"
LABELS = FOLD + "/labels/{system}/{subset}.tsv"
OUTCOMES = FOLD + "/decode/{experiment}/{system}/{test_set}/{noise}.jsonl"
FUSED = FOLD + "/fuse/{experiment}/{system}/{test_set}"

SCORES = "scores/{experiment}/{system}"
EXPORT = "export/{experiment}/{system}"
RESULTS = "results.tsv"
REPORT = "report.html"
TABLES = "tables"

RUNS = "runs"
REPRODUCED_INPUTS = "inputs"
RECORDS = "provenance"
PREVIOUS_OUTPUTS = "cache/previous"
STREAM_CACHES = "cache/features"
BACKUPS = "backups"
DIGEST_CACHE = ".speechread-digests.json"


def get_log_path(output: str) -> str:
    """Return the path of the log of the job that writes `output`."""
    return f"logs/{output}.log"
