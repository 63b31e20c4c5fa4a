"""Choosing between an embedded recogniser's result and a cloud one's (Tang, 2019)."""
