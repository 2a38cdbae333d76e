"""Makes layers of the collectives of torch.distributed (docs/reference/collectives.md)."""
