# The synapse-update paper's Figs. 2 and 3: four update methods, with and without noise.
datasets:
  - {series: sine, low: -1}
  - noisy_sine
steps: 10000
score_on: all
preset: synapse_update
search:
  update_method: [conventional, A, B, C]
sampler: grid
seeds: 10
confirm: {seeds: 20}
