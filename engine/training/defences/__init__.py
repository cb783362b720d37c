"""Defences for a transformer tagger: each wraps a training step, and leaves nothing in the checkpoint."""
