#!/usr/bin/env bash
# Set up, then run every check. --full adds the slow ones; other arguments go to pytest too.
# SPEECHREAD_EXTRAS=net,pretrained adds the tests of those extras, which download openai/whisper-tiny (150 MB).
set -eo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
SPEECHREAD_EXTRAS=dev${SPEECHREAD_EXTRAS:+,$SPEECHREAD_EXTRAS} . ./path.sh
ruff check .
ruff format --check .
snakefmt --check Snakefile rules
mypy
lint-imports
OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1 pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile "$@"
