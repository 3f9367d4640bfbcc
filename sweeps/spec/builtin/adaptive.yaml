# Parameters that set themselves, against fixed ones. Nothing is searched: the "winner" is
# `alpha: auto`, and none of these series had a part in its design.
datasets:
  - {series: sine, period: 150}
  - {series: combined_sine_2, period: 60}
  - combined_sine_3
  - combined_sine_5
  - mackey_glass
  - {name: switching_waves, series: switching, between: [combined_sine_2, saw, triangle]}
steps: 100000
fixed: {alpha: auto}
search: {}
seeds: 1
confirm: {seeds: 10}
compare:
  - {name: alpha_0.1, fixed: {alpha: 0.1}}
  - paper
  - {name: alpha_0.5, fixed: {alpha: 0.5}}
  - {name: one_layer}
  - {name: adaptive_one_layer, fixed: {adaptive_synapses: true}}
  - {name: adaptive_paper, fixed: {alpha: 0.25, adaptive_synapses: true}}
