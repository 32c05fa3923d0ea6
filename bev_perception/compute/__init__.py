"""Memory, kernels and programs, on the CPU or on a GPU."""
