"""Snapshots on disk. They only save time: the input topic is the log."""
