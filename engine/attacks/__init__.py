"""One file an attack. An attack proposes candidates and judges replies; it never calls a model."""
