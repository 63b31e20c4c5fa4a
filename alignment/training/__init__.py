"""Training a first pass from nothing."""
