"""Turns claims and decisions into the rows of `knowledge_entries`."""
