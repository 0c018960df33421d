"""CUDA C kernels. Each equals its namesake in `cpu/`, bit for bit."""
