"""Exact play for two players with few marbles."""
