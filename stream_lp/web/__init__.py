"""The service over HTTP: health and metrics for anyone, look-ups and a page for those admitted."""
