"""The reference CLA: slow and simple, written from docs/algorithm.md without the kernels' code."""

import math
import statistics
from collections import Counter, defaultdict
from itertools import accumulate, pairwise

import numpy as np

from tests.support.reference.arithmetic import (
    approximate_exp,
    create_root_stream,
    derive_stream,
    draw_integer,
    shuffle_items,
)
from tests.support.reference.encoder import ReferenceField, compute_drift, find_nearest_bucket
from tests.support.reference.feedback import ReferenceFeedback
from tests.support.reference.layer import ReferenceMemory, ReferencePooler, to_fixed_point
from tests.support.reference.linear import ReferenceLinearPart
from tests.support.reference.regression import ReferenceLocal, ReferenceRegression


def split_proportionally(total, shares):
    bounds = [0, *(math.floor(s / sum(shares) * total + 0.5) for s in accumulate(shares))]
    return [high - low for low, high in pairwise(bounds)]


class ReferenceClassifier:
    def __init__(self, params, calibration):
        self.params, self.calibration = params, calibration
        self.n_buckets = params.resolutions["value"]
        self.weights = defaultdict(lambda: np.zeros(self.n_buckets, np.float32))
        self.means = {}
        self.past = []

    def compute_logits(self, cells):
        return sum((self.weights[cell] for cell in cells), np.zeros(self.n_buckets, np.float32))

    def decode_cells(self, cells, value, time, inputs):
        params = self.params
        self.past.append(cells)
        if math.isnan(value):
            return math.nan
        bucket = find_nearest_bucket(
            value, self.calibration.low, self.calibration.high, self.n_buckets
        )
        mean = self.means.get(bucket, value)
        self.means[bucket] = mean + params.bucket_value_rate * (value - mean)
        if len(self.past) > params.horizon:
            origin_cells = self.past[-1 - params.horizon]
            logits = self.compute_logits(origin_cells)
            odds = np.floor(
                approximate_exp(np.maximum(logits - logits.max(), -30)) * (2**30 // self.n_buckets)
            )
            errors = odds * np.float32(-1 / odds.astype(int).sum())
            errors[bucket] += 1
            errors[abs(errors) <= params.classifier_tolerance] = 0
            for cell in origin_cells:
                self.weights[cell] += errors * params.classifier_rate
        logits = self.compute_logits(cells)
        return self.means[logits.argmax()] if logits.max() > 0 else math.nan


class ReferenceCLA:
    def __init__(self, params, seed, calibration):
        self.params, self.calibration, self.stream = params, calibration, create_root_stream(seed)
        self.events = Counter()
        upper = {"cells_per_column": params.second_layer_cells_per_column} | params.upper
        self.layers = [params]
        while params.temporal_memory and self.layers[-1].alpha != 1:
            if len(self.layers) == params.n_layers:
                break
            self.layers.append(params.model_copy(update=upper))
        self.poolers = [ReferencePooler(layer) for layer in self.layers]
        self.memories = [ReferenceMemory(layer, self.events) for layer in self.layers]
        self.feedbacks = [ReferenceFeedback(layer, self.events) for layer in self.layers[:-1]]
        self.pending, self.n_forecasts, self.n_misses, self.is_enabled = [], 0, 0, False
        decoder = {"regression": ReferenceRegression, "local": ReferenceLocal}.get(
            params.decoder, ReferenceClassifier
        )
        if params.decoder == "regression" and params.linear_part:
            decoder = ReferenceLinearPart
        self.decoder, self.shift = decoder(params, calibration), 0
        self.step_number, self.last_value = 0, math.nan
        names = sorted(name for name, share in params.shares.items() if share)
        self.fields = [ReferenceField(name, params, calibration) for name in names]
        shares = [params.shares[name] for name in names]
        self.n_active = [
            1 + n for n in split_proportionally(params.n_active_columns - len(names), shares)
        ]
        n_inactive = split_proportionally(params.n_columns - params.n_active_columns, shares)
        bounds = [0, *accumulate(a + b for a, b in zip(self.n_active, n_inactive, strict=True))]
        self.columns = [range(low, high) for low, high in pairwise(bounds)]
        for field, columns in zip(self.fields, self.columns, strict=True):
            for column in columns:
                self.poolers[0].synapses[column] = self.wire_column(field, columns, column)

    def wire_column(self, field, columns, column):
        params = self.params
        is_simple = params.pooler == "simple"
        width = params.n_column_synapses if is_simple else 2 * params.potential_radius + 1
        width = min(width, field.n_bits)
        n_starts = field.n_bits if field.is_periodic else field.n_bits - width + 1
        start = columns.index(column) * n_starts // len(columns)
        bits = [(field.name, (start + i) % field.n_bits) for i in range(width)]
        if is_simple:
            return dict.fromkeys(bits, to_fixed_point(params.column_initial_permanence))
        stream, max_permanence = (
            derive_stream(self.stream, 0, column),
            2 * params.column_connected_permanence,
        )
        sampled = shuffle_items(bits, stream)[: params.n_column_synapses]
        return {
            bit: draw_integer(stream, width + i, to_fixed_point(max_permanence))
            for i, bit in enumerate(sampled)
        }

    def step(self, value, time, inputs):
        """Returns the forecast, the anomaly score and the counts."""
        params, counts, anomaly_score, columns = self.params, Counter(), math.nan, set()
        if math.isnan(value):
            for memory in self.memories:
                memory.reset_context()
        else:
            self.shift += compute_drift(
                params, self.calibration, self.shift, self.last_value, value
            )
            columns, candidates, counts["clips"] = self.pool_fields(value, time, inputs)
            self.last_value = value
            if params.temporal_memory:
                counts += self.run_memory(0, columns, candidates)
                anomaly_score = counts["bursts"] / len(columns) if columns else 0
                for level in self.list_started_upper_levels():
                    upper = self.run_memory(level, *self.pool_cells(level))
                    counts += {f"layer_{level + 1}.{name}": n for name, n in upper.items()}
        self.apply_feedback()
        for level in range(len(self.feedbacks)):
            prefix = f"layer_{level + 1}." if level else ""
            counts[f"{prefix}fed_back"] = len(self.memories[level].fed_back)
        first = self.memories[0]
        cells = first.active if params.decode_from == "active" else first.predictive
        if params.decoder == "vote":
            forecast = self.forecast_by_vote(columns) + self.shift
        else:
            cells = cells if params.temporal_memory else columns
            shift = self.shift if params.decoder == "classifier" else 0
            forecast = self.decoder.decode_cells(sorted(cells), value - shift, time, inputs) + shift
        if math.isnan(forecast):
            forecast, counts["fallbacks"] = self.last_value, 1
            has_linear_part = isinstance(self.decoder, ReferenceLinearPart)
            if params.empty_forecast == "middle" and not (math.isnan(value) or has_linear_part):
                forecast = (self.calibration.low + self.calibration.high) / 2 + self.shift
        self.adjust_feedback(value, forecast)
        self.step_number += 1
        return forecast, anomaly_score, counts

    def pool_fields(self, value, time, inputs):
        active, candidates, on_bits, is_clipped = set(), set(), set(), False
        for field, columns, n_active in zip(self.fields, self.columns, self.n_active, strict=True):
            bits, is_outside = field.encode_row(
                value - self.shift, value - self.last_value, self.step_number, time, inputs
            )
            on_bits |= {(field.name, bit) for bit in bits}
            winners, field_candidates = self.poolers[0].select_columns(columns, on_bits, n_active)
            active |= winners
            candidates |= field_candidates
            is_clipped |= is_outside
        self.poolers[0].adapt_columns(active, on_bits)
        return active, candidates, int(is_clipped)

    def run_memory(self, layer, columns, candidates):
        if layer < len(self.feedbacks):
            self.feedbacks[layer].update_hit_counts(columns)
        stream = derive_stream(self.stream, 1 + 2 * layer, self.step_number)
        return self.memories[layer].step(columns, candidates, stream, self.step_number)

    def list_started_upper_levels(self):
        interval = self.params.second_layer_start
        return [
            level for level in range(1, len(self.layers)) if self.step_number >= level * interval
        ]

    def pool_cells(self, level):
        params, pooler, below = self.layers[level], self.poolers[level], self.memories[level - 1]
        all_columns = range(params.n_columns)
        columns, candidates = pooler.select_columns(
            all_columns, below.active, params.n_active_columns
        )
        while below.active and len(columns) < params.n_active_columns:
            self.events["rewiring"] += 1
            column = min(set(all_columns) - columns, key=lambda c: (pooler.n_wins[c], c))
            stream = derive_stream(self.stream, 2 * level, self.step_number, column)
            sampled = shuffle_items(sorted(below.active), stream)[: params.n_column_synapses]
            pooler.synapses[column] = dict.fromkeys(
                sampled, to_fixed_point(params.column_initial_permanence)
            )
            columns.add(column)
        pooler.adapt_columns(columns, below.active)
        return columns, candidates

    def apply_feedback(self):
        for level in reversed(self.list_started_upper_levels()):
            above, pooler = self.memories[level], self.poolers[level]
            cells = set().union(
                *(pooler.get_connected_inputs(c // above.depth) for c in above.predictive)
            )
            self.feedbacks[level - 1].apply_to(self.memories[level - 1], cells)

    def adjust_feedback(self, value, forecast):
        params, calibration = self.params, self.calibration
        self.pending.append(forecast)
        if len(self.pending) > params.horizon:
            error = abs(self.pending.pop(0) - value)
            self.n_forecasts += not math.isnan(error)
            width = (calibration.high - calibration.low) / (params.resolutions["value"] - 1)
            self.n_misses += error > width
        if (self.step_number + 1) % 128 == 0:
            if self.step_number >= params.second_layer_start:
                self.is_enabled |= self.n_misses > 0.03 * self.n_forecasts
            self.n_forecasts, self.n_misses = self.n_forecasts * 15 / 16, self.n_misses * 15 / 16
            for feedback in self.feedbacks:
                feedback.update_threshold(self.is_enabled)
            self.apply_feedback()

    def forecast_by_vote(self, columns):
        params, first = self.params, self.memories[0]
        if params.temporal_memory:
            cells = first.predictive
            for _ in range(params.horizon - 1):
                cells = {segment.cell for segment in first.list_active_segments(cells)}
            columns = [cell // first.depth for cell in cells]
        votes = Counter(
            bit for column in columns for bit in self.poolers[0].get_connected_inputs(column)
        )
        n_buckets = params.resolutions["value"]
        totals = [
            sum(votes["value", bucket + i] for i in range(params.chunk_length))
            for bucket in range(n_buckets)
        ]
        if not max(totals):
            return math.nan
        bucket = statistics.median(b for b in range(n_buckets) if totals[b] == max(totals))
        low, high = self.calibration.low, self.calibration.high
        return low + bucket / (n_buckets - 1) * (high - low)
