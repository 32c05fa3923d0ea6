"""Timing beside a plain PyTorch baseline. Only the bench command imports this."""
