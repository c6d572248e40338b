"""The shared procedures, pitfalls and lessons as one versioned text, for agents that cannot ask on each task."""
