"""Viterbi alignment, beam decoding and lattices."""
