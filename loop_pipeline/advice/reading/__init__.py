"""From one conversation to its runs."""
