"""Forced alignment of a user's clips with their texts."""
