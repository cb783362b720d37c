"""Scheduling, shards, the run folder and Ray."""
