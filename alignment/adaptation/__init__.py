"""Adapting to a speaker."""
