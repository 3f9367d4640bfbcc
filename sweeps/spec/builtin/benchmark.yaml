# The full search over the six series of the double-layer paper, against an equally tuned LSTM.
# The chaotic series comes first: it tells configs apart best, and pruning sees it alone.
datasets: [logistic, combined_sine_3, sine, combined_sine_2, combined_sine_4, combined_sine_5]
steps: 100000
search:
  alpha: {low: 0, high: 1, step: 0.05}
  n_ar: {low: 8, high: 19}
  permanence_increment: {low: 0.01, high: 0.3, log: true}
  permanence_decrement: {low: 0.01, high: 0.3, log: true}
  punishment: {low: 0.001, high: 0.05, log: true}
  update_method: [conventional, A, B, C]
  delta_a: {low: 0.001, high: 0.3, log: true}
  delta_b: {low: 0.001, high: 0.3, log: true}
  decoder: [classifier, vote, regression, local]
  decode_from: [active, predictive]
  regression_rate: {low: 0.01, high: 1, log: true}
trials: 100
seeds: 1
confirm: {selection_seeds: 3, seeds: 20}
compare: [lstm, seasonal, seasonal_median, lookup, autoregression]
