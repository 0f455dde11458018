"""Long runs of the real service against the real broker: `make chaos` and `make soak`."""
