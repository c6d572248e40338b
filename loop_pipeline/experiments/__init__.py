"""Retrieval metrics, and the rules and experiments that make new config versions."""
