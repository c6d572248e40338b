"""Validates events, and stores each once."""
