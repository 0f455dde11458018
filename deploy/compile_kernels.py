"""Runs each of the engine's kernels once, so that the image holds them compiled."""

from stream_lp import LinkPredictor, synthetic

feed = synthetic.generate(nodes=2000, events=10_000, days=100)
predictor = LinkPredictor(window="1d", horizon=20)
for start in range(0, len(feed.ts), 100):
    predictor.add(feed.batch(slice(start, start + 100)))
    update = predictor.flush()
    for scorer in predictor.settings.scorers:
        list(update.lists(scorer))
        predictor.top_pairs(scorer)
LinkPredictor.from_state(predictor.settings, predictor.state())
