"""Training a generator to rewrite sentences so that a victim errs."""
