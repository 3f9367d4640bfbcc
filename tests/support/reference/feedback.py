"""The reference implementation of feedback into one layer, at a fixed alpha or at `auto`."""

import math
from collections import Counter
from fractions import Fraction


class ReferenceFeedback:
    def __init__(self, params, events):
        self.events, self.is_auto = events, params.alpha == "auto"
        self.threshold = math.inf if self.is_auto else Fraction(str(params.alpha)) * params.n_ar
        self.supports, self.n_predictions, self.n_hits = {}, Counter(), Counter()

    def apply_to(self, memory, cells):
        predictive = {segment.cell for segment in memory.predicting}
        counts = [
            (memory.count_active_synapses(s), s.cell) for s in memory.segments if s.cell in cells
        ]
        predicted = {cell // memory.depth for cell in predictive}
        best = {cell // memory.depth: count for count, cell in sorted(counts) if count}
        self.supports = {column: count for column, count in best.items() if column not in predicted}
        relaxed = {cell for count, cell in counts if count > self.threshold}
        self.events["auto" if self.is_auto else "feedback"] += len(relaxed - predictive)
        memory.predictive = predictive | relaxed
        memory.fed_back = cells if self.threshold < math.inf else set()

    def update_hit_counts(self, columns):
        for column, support in self.supports.items():
            self.n_predictions[support] += 1
            self.n_hits[support] += column in columns

    def update_threshold(self, is_enabled):
        def compute_gain(threshold):
            supports = range(32, min(threshold, 32), -1)
            return sum(
                self.n_hits[support] - 0.04 * self.n_predictions[support] for support in supports
            )

        if self.is_auto and is_enabled:
            self.threshold = max([math.inf, *range(31, -1, -1)], key=compute_gain)
        for counter in (self.n_predictions, self.n_hits):
            for support in counter:
                counter[support] *= 15 / 16
