"""The operators between network stages: each has a CUDA kernel in plugins/ and a NumPy form."""
