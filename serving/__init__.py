"""Look-ups in a trained model, and rescoring with it."""
