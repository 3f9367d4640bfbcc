# One to four layers at the paper's alpha, on its six series and on two that switch.
# Layers start 10,000 steps apart, so the fourth has run for 20,000 before any step is scored.
datasets:
  - sine
  - combined_sine_2
  - combined_sine_3
  - combined_sine_4
  - combined_sine_5
  - logistic
  - {name: switching_waves, series: switching, between: [combined_sine_2, saw, triangle]}
  - name: switching_at_random
    series: switching
    between: [sine, combined_sine_3, logistic]
    order: random
steps: 100000
fixed: {alpha: 0.25}
search:
  n_layers: [1, 2, 3, 4]
sampler: grid
seeds: 1
confirm: {finalists: 2, selection_seeds: 1, seeds: 10}
compare: []
