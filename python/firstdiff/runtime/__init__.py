"""What a call runs under: PyTorch's switches, its libraries, and the kernels that it launches."""
