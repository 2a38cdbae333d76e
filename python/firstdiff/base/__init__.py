"""What every part of the package needs. Nothing here imports PyTorch."""
