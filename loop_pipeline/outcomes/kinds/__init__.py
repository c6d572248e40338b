"""Groups the tasks in runs into kinds, by what was asked and done."""
