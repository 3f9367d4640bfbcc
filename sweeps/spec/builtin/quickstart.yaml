# The double-layer paper's Fig. 3, error against alpha, at 60% of its length and four alphas.
# The second layer starts at step 10,000, and needs about 30,000 more to pay off.
datasets: [combined_sine_2]
steps: 60000
search:
  alpha: [0, 0.25, 0.5, 1]
sampler: grid
seeds: 2
confirm: {finalists: 2, selection_seeds: 3, seeds: 8}
compare: [last_value, lookup]
