"""Systems that a user's files, Snakemake rules or Python function define."""
