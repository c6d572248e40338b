"""Reads the records of files."""
