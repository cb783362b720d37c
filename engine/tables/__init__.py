"""Rebuilding the papers' tables, by putting trainings, runs and reports together."""
