"""Times any family of models through each interface, beside its baselines."""
