"""The reference pooler and temporal memory, in dicts and sets. Permanences are in millionths."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tests.support.reference.arithmetic import (
    approximate_exp,
    derive_stream,
    draw_integer,
    shuffle_items,
)


def to_fixed_point(permanence):
    return round(permanence * 10**6)


def add_permanences(synapses, active, active_change, inactive_change):
    active_change, inactive_change = to_fixed_point(active_change), to_fixed_point(inactive_change)
    return {
        source: min(
            max(permanence + (active_change if source in active else inactive_change), 0), 10**6
        )
        for source, permanence in synapses.items()
    }


class ReferencePooler:
    def __init__(self, params):
        self.params = params
        self.synapses = [{} for _ in range(params.n_columns)]
        self.n_wins = [0] * params.n_columns
        self.duty = [0.0] * params.n_columns
        self.n_steps = 0

    def get_connected_inputs(self, column):
        threshold = to_fixed_point(self.params.column_connected_permanence)
        return {source for source, p in self.synapses[column].items() if p >= threshold}

    def select_columns(self, columns, inputs, n_active):
        """Returns the winners and all the candidates."""
        params = self.params
        overlaps = {column: len(self.get_connected_inputs(column) & inputs) for column in columns}

        def compute_score(column):
            shortfall = params.n_active_columns / params.n_columns - self.duty[column]
            return np.float32(overlaps[column] * approximate_exp(params.boost_strength * shortfall))

        candidates = [column for column in overlaps if overlaps[column]]
        candidates.sort(key=lambda column: (-compute_score(column), self.n_wins[column], column))
        return set(candidates[:n_active]), set(candidates)

    def adapt_columns(self, active, inputs):
        params = self.params
        for column in active:
            self.n_wins[column] += 1
            self.synapses[column] = add_permanences(
                self.synapses[column], inputs, params.column_increment, -params.column_decrement
            )
        self.n_steps += 1
        rate = 1 / min(self.n_steps, params.boost_period)
        self.duty = [
            max(duty * (1 - rate), 1e-30) + rate * (column in active)
            for column, duty in enumerate(self.duty)
        ]


@dataclass
class Segment:
    number: int
    cell: int
    last_used: int
    is_referenced: bool = False
    synapses: dict = field(default_factory=dict)
    creation_steps: dict = field(default_factory=dict)
    n_predictions: int = 1
    hit_rate: float = 1.0


class ReferenceMemory:
    """One layer. `events` counts the rules that were applied, so tests can check coverage."""

    def __init__(self, params, events):
        self.params, self.depth, self.events = params, params.cells_per_column, events
        self.segments = []
        self.clock_hand = 0
        self.fed_back = set()
        self.reset_context()

    def reset_context(self):
        self.active, self.winners, self.predictive, self.predicting = set(), set(), set(), []

    def list_column_cells(self, column):
        return set(range(column * self.depth, (column + 1) * self.depth))

    def count_active_synapses(self, segment):
        return len(self.active & segment.synapses.keys())

    def list_active_segments(self, cells):
        threshold = to_fixed_point(self.params.connected_permanence)
        return [
            segment
            for segment in self.segments
            if len(reached := cells & segment.synapses.keys()) > self.params.n_ar
            and sum(segment.synapses[cell] >= threshold for cell in reached) > self.params.n_ar
        ]

    def step(self, columns, candidates, stream, step):
        """Learns, activates and predicts. Returns the counts of cases and bursts."""
        params = self.params

        def get_case(cell):
            column = cell // self.depth
            return "case_1" if column in columns else "case_3" if column in candidates else "case_2"

        counts = Counter(get_case(cell) for cell in self.predictive)
        for segment in self.segments:
            is_punishable = params.punishment and get_case(segment.cell) != "case_1"
            if is_punishable and self.count_active_synapses(segment) >= params.matching_threshold:
                self.events["punishment"] += 1
                self.adapt_segment(segment, -params.punishment, 0)
        exempt = set() if params.fed_back_cells_learn else self.fed_back
        for segment in self.predicting:
            segment.n_predictions = min(segment.n_predictions + 1, 1000)
            is_hit = get_case(segment.cell) == "case_1"
            segment.hit_rate += (is_hit - segment.hit_rate) / segment.n_predictions
            if get_case(segment.cell) == "case_1" and segment.cell in exempt:
                self.events["exemption"] += 1
            elif get_case(segment.cell) == "case_1":
                self.reinforce_segment(segment, stream, step, params.adaptive_synapses)
            elif get_case(segment.cell) == "case_2" and params.update_method in ("A", "C"):
                self.events["method A"] += 1
                self.adapt_segment(segment, -params.delta_a, params.delta_a)
            elif get_case(segment.cell) == "case_3" and params.update_method in ("B", "C"):
                self.events["method B"] += 1
                self.adapt_segment(segment, params.delta_b, -params.delta_b)
            if params.adaptive_synapses and not is_hit:
                self.prune_synapses(segment)
        predicted = {cell for cell in self.predictive if get_case(cell) == "case_1"}
        bursting = sorted(columns - {cell // self.depth for cell in predicted})
        counts["bursts"] = len(bursting)
        self.winners = predicted | self.burst_columns(bursting, stream, step)
        self.active = predicted.union(*map(self.list_column_cells, bursting))
        self.predicting = self.list_active_segments(self.active)
        self.predictive = {segment.cell for segment in self.predicting}
        return counts

    def burst_columns(self, columns, stream, step):
        winners, unmatched = set(), []
        for column in columns:
            column_segments = [
                segment for segment in self.segments if segment.cell // self.depth == column
            ]
            best = max(column_segments, key=self.count_active_synapses, default=None)
            if best and self.count_active_synapses(best) >= self.params.matching_threshold:
                self.events["match"] += 1
                self.reinforce_segment(best, stream, step)
                winners.add(best.cell)
            else:
                unmatched.append(column)
        for column in unmatched:
            segment_counts = Counter([segment.cell for segment in self.segments])
            min_count = min(segment_counts[cell] for cell in self.list_column_cells(column))
            tied = sorted(
                cell for cell in self.list_column_cells(column) if segment_counts[cell] == min_count
            )
            cell = tied[draw_integer(derive_stream(stream, 1), column, len(tied))]
            winners.add(cell)
            if self.winners:
                self.grow_synapses(self.create_segment(cell, step), stream, step)
        return winners

    def create_segment(self, cell, step):
        cell_segments = [segment for segment in self.segments if segment.cell == cell]
        if len(cell_segments) == self.params.max_segments_per_cell:
            self.events["full cell"] += 1
            number = min(cell_segments, key=lambda segment: segment.last_used).number
        elif len(self.segments) == self.params.max_segments:
            self.events["full layer"] += 1
            while self.segments[self.clock_hand].is_referenced:
                self.segments[self.clock_hand].is_referenced = False
                self.clock_hand = (self.clock_hand + 1) % len(self.segments)
            number, self.clock_hand = self.clock_hand, (self.clock_hand + 1) % len(self.segments)
        else:
            number = len(self.segments)
            self.segments.append(None)
        self.segments[number] = Segment(number, cell, step)
        return self.segments[number]

    def reinforce_segment(self, segment, stream, step, is_adaptive=False):
        segment.last_used, segment.is_referenced = step, True
        self.adapt_segment(
            segment, self.params.permanence_increment, -self.params.permanence_decrement
        )
        fill_ratio = min(len(segment.synapses) / self.params.n_new_synapses, 1)
        self.grow_synapses(
            segment, stream, step, 1 - fill_ratio * segment.hit_rate if is_adaptive else 1
        )

    def prune_synapses(self, segment):
        synapses = segment.synapses
        order = sorted(
            synapses, key=lambda cell: (synapses[cell], segment.creation_steps[cell], cell)
        )
        for cell in order[: int((1 - segment.hit_rate) * len(order))]:
            self.events["shedding"] += 1
            del synapses[cell]

    def adapt_segment(self, segment, active_change, inactive_change):
        synapses = add_permanences(segment.synapses, self.active, active_change, inactive_change)
        segment.synapses = {cell: p for cell, p in synapses.items() if p > 0}
        self.events["dead synapse"] += len(synapses) - len(segment.synapses)

    def grow_synapses(self, segment, stream, step, fraction=1):
        synapses = segment.synapses
        growth_count = int(
            fraction * max(self.params.n_new_synapses - self.count_active_synapses(segment), 0)
        )
        if not growth_count:
            return
        order = shuffle_items(sorted(self.winners), derive_stream(stream, 0, segment.number))
        for cell in [cell for cell in order if cell not in synapses][:growth_count]:
            if len(synapses) == self.params.max_synapses_per_segment:
                self.events["full segment"] += 1
                del synapses[min(synapses.keys() - self.active, key=lambda c: (synapses[c], c))]
            synapses[cell], segment.creation_steps[cell] = (
                to_fixed_point(self.params.initial_permanence),
                step,
            )
