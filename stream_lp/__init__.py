"""Streaming link prediction from timed interactions."""
