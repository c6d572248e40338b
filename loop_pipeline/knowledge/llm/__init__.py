"""Extraction by a chat model."""
