"""Kafka behind one narrow interface, with an adapter for each client and one in memory."""
