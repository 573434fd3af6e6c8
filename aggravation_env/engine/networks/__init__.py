"""Trained networks in compiled code."""
