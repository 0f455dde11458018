"""The papers' equations, literally, over plain sets. It shares no code with the engine."""

import math
from collections import defaultdict

MASK = 2**64 - 1


def rank(node):
    """The documented tie rule: FNV-1a, then the finalizer of SplitMix64."""
    bits = 0xCBF29CE484222325
    for byte in node.encode():
        bits = (bits ^ byte) * 0x100000001B3 & MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


class Oracle:
    def __init__(self, settings):
        self.settings = settings
        self.frames = []  # the pairs of each closed frame
        self.rewards = {}  # for each pair of the graph, its reward in each frame
        self.times = {}
        self.kinds = None

    def close(self, events):
        """Close one frame of `(src, dst, ms)` events."""
        settings = self.settings
        before = self.frames[-1] if self.frames else set()
        now = {frozenset((src, dst)) for src, dst, _ in events if src != dst}
        self.frames.append(now)
        for pairs, reward in (
            (now - before, settings.innovative),
            (now & before, settings.conservative),
            (before - now, settings.regressive),
        ):
            for pair in pairs:
                self.rewards.setdefault(pair, {})[len(self.frames)] = reward
        for src, dst, ms in events:
            if src != dst:
                pair = frozenset((src, dst))
                self.times[pair] = max(ms, self.times.get(pair, ms))
        recent = set().union(*self.frames[-(settings.horizon or len(self.frames)) :])
        expired = set(self.rewards) - recent
        for pair in expired:
            del self.rewards[pair], self.times[pair]
        self.kinds = len(now - before), len(now & before), len(before - now), len(expired)

        self.neighbours = defaultdict(set)
        for one, other in self.rewards:
            self.neighbours[one].add(other)
            self.neighbours[other].add(one)
        self.excluded = {"none": set(), "last-frame": now, "ever": set().union(*self.frames)}[
            settings.exclude
        ]
        oldest, newest = (pick(self.times.values(), default=0) for pick in (min, max))
        self.weights = {
            pair: (ms - oldest) / (newest - oldest) if newest > oldest else 1
            for pair, ms in self.times.items()
        }

    def beta(self, frame):
        settings = self.settings
        k = frame + (settings.first_frame == "counted")
        if k == 1:
            return 0
        age = len(self.frames) - frame
        exponential = 0.5 ** (age / settings.half_life)
        betas = {"log": math.log(k), "constant": 1, "linear": k, "exponential": exponential}
        return betas[settings.beta]

    def event(self, u, v):
        """Equation 9: each frame's primary reward, and alpha times its secondary ones."""
        earned = defaultdict(float, self.rewards.get(frozenset((u, v)), {}))
        for y in self.neighbours[u] & self.neighbours[v]:
            for pair in frozenset((u, y)), frozenset((y, v)):
                for frame, reward in self.rewards[pair].items():
                    earned[frame] += self.settings.alpha * reward
        return sum(self.beta(frame) * points for frame, points in earned.items())

    def lcf(self, u, v):
        common = self.neighbours[u] & self.neighbours[v]
        weights = (self.weights[frozenset((end, z))] for z in common for end in (u, v))
        return len(common) * sum(weights)

    def candidates(self, node, scorer):
        """Every candidate of a node, with its score."""
        others = {v for z in self.neighbours[node] for v in self.neighbours[z]}
        if scorer == "event":
            others |= self.neighbours[node]
        return {
            other: getattr(self, scorer)(node, other)
            for other in others - {node}
            if frozenset((node, other)) not in self.excluded
        }
