#!/usr/bin/env bash
# Set up, then run the workflow with the given Snakemake arguments. With none, it runs the demo.
set -eo pipefail
root=$(dirname "${BASH_SOURCE[0]}")
. "$root/path.sh"
exec speechread run "$@"
