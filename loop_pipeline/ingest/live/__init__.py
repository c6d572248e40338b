"""Logging from an agent as it runs."""
