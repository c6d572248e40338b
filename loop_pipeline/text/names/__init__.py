"""Finds names and street addresses in prose, with models that label each token."""
