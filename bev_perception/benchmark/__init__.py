"""Timing beside a plain PyTorch baseline. Nothing in the product imports this."""
