# The double-layer paper's Fig. 3: error against alpha, at Table 1.
# With n_ar = 15 these 21 values are 16 distinct models, and each is computed once.
datasets: [combined_sine_2]
steps: 100000
search:
  alpha: {low: 0, high: 1, step: 0.05}
sampler: grid
seeds: 20
