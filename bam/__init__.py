"""The back-off acoustic model, and the mathematics that every other package shares."""
