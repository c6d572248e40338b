"""Scores search on questions whose answers are known. It logs nothing and teaches nothing."""
