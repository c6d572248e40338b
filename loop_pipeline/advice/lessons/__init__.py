"""Lessons: rules that part a kind's successful runs from its failed ones, which an LLM picks and words."""
