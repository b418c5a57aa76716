"""Facts about CUDA and CUTLASS code that several rules share."""
