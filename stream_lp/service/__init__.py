"""The service: events in from Kafka, lists and frame records out, exactly once.

`runner` starts it, `recovery` brings it back to where it was, and `loop` keeps it going.
"""
