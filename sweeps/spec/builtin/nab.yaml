# The Numenta Anomaly Benchmark: `cla-sweep run nab --set root=CHECKOUT`.
# By NAB's own protocol nothing is held out. `--set folds=5` confirms on unseen files instead.
datasets:
  - {path: "data/**/*.csv", labels: labels/combined_windows.json, time_column: timestamp}
objective: nab
folds: 1
# The default search, spelt out so that it does not start from the defaults, which it found.
search:
  threshold: {low: 1.05, high: 1.35}
  quiet_rows: {low: 30, high: 80}
  range_weight: &weight {low: 0.6, high: 1.7, log: true}
  shape_weight: *weight
  slow_shape_weight: *weight
  season_weight: *weight
  cla_weight: *weight
  slow_rows: {low: 4, high: 12}
  cla_rows: {low: 3, high: 5}
  least_scale: {low: 0.01, high: 0.04, log: true}
sampler: cmaes
trials: 300
