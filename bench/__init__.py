"""Baselines and timing."""
