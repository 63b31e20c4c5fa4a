"""Merging the labels or the transcripts that several crowd workers gave for each task."""
