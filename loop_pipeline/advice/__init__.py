"""Advice for a new task, from the runs of its kind: a worked example, pitfalls, lessons, and fixes for errors."""
