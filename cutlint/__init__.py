"""A static analyzer for C++/CUDA that uses NVIDIA CUTLASS."""

__version__ = "0.1.0"
