"""Labelling a new domain from the labels of another."""
