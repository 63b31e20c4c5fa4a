"""Corpora: their layouts on disk, their audio and their speaker groups."""
