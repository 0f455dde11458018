"""Seeded feeds in frames of 10 s."""

import random

from tests.engine.streams import FRAME_MS, ingest, predictor_for


def feed(seed, frames=12, nodes=30, size=25, two_sided=False):
    """Frames of `(src, dst, ms)` with hubs, repeats, loops, newcomers and one empty frame."""
    draw, result = random.Random(seed), []
    for frame in range(frames):
        names = [f"n{n}" for n in range(nodes // 2 + nodes * frame // (2 * frames))]
        pairs = [
            draw.choices(names, [1 / (2 + n) for n in range(len(names))], k=2) for _ in range(size)
        ]
        pairs = [(f"user {a}", b) for a, b in pairs] if two_sided else pairs
        pairs += [event[:2] for event in (result[-1] if result else []) if draw.random() < 0.3]
        times = (frame * FRAME_MS + 1000 * draw.randrange(10) for _ in pairs)
        result.append([] if frame == 6 else [(*p, ms) for p, ms in zip(pairs, times, strict=True)])
    return result


def loaded(frames, **settings):
    predictor = predictor_for(**settings)
    ingest(predictor, [event for frame in frames for event in frame])
    return predictor


def listed(predictor, scorer):
    return lambda node: [prediction.node for prediction in predictor.top(node, scorer)]
