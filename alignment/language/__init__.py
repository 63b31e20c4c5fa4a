"""Lexicons, n-gram models and the transducers made from them."""
