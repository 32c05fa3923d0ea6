"""The operators between stages. Each has a CUDA kernel in plugins/ and a NumPy form."""
