"""The interface on real brokers.

The modules here hold all that is the same for both clients, so that the packages `kafka_python`
and `confluent` only translate calls.
"""
