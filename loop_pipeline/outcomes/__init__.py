"""How runs ended, by kind of task."""
