"""Wrappers that log the calls of a model library. Each imports its library only when it is used."""
