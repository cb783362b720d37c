"""One fit loop, and what it takes to train each architecture with it."""
