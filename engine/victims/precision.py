"""The precision contexts, under the name by which the runtime and the probe import them."""

from structattack.kernels.precision import full_products, true_fp32

__all__ = ["full_products", "true_fp32"]
