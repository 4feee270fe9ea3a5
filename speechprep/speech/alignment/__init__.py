"""Forced alignment of known words with the sound."""
