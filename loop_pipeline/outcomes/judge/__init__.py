"""Outcomes for runs that have none: a classifier or an LLM judges them, and known outcomes check it."""
