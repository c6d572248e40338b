"""Events read as turns, calls matched to results, and verdicts: the one reading that all else uses."""
