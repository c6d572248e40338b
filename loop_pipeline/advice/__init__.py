"""Advice for a task: the procedure that fits it, with its pitfalls."""
