"""Summaries and verification of finished runs."""
