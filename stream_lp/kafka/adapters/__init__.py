"""The interface on real brokers.

`cluster`, `reader`, `writer` and `blame` hold all that is the same for both clients, so that
`kafka_python` and `confluent` only translate calls.
"""
