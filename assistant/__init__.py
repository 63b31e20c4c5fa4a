"""The parts of a speech service that learns from its users."""
