"""Matches, their statistics, and ratings."""
