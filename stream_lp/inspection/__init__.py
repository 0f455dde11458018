"""A first look at a file or a topic: what it holds, and how to configure for it.

Nothing here writes. `sources` reads a bounded part, `survey` and `guessing` find the fields,
`timing` and `shape` measure, `memory` and `advice` conclude, and `report` runs them in turn.
"""
