"""Backoff n-gram language models: ARPA files, estimation, scoring, and their acceptors."""
