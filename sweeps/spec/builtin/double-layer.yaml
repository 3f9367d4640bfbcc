# The double-layer paper's Figs. 4 to 9. Nothing is searched: the "winner" is its two-layer CLA.
datasets: [sine, combined_sine_2, combined_sine_3, combined_sine_4, combined_sine_5, logistic]
steps: 100000
fixed: {alpha: 0.25}
search: {}
seeds: 1
confirm: {seeds: 20}
compare:
  - {name: conventional_cla, fixed: {pooler: conventional}}
  - {name: simple_cla}
  # The paper gives no rates or sizes, so these three have Keras' own constant rates.
  - name: lstm_adam
    model: lstm
    fixed: {optimizer: adam, learning_rate: 0.001, learning_rate_half_life: 0}
  - name: lstm_rmsprop
    model: lstm
    fixed: {optimizer: rmsprop, learning_rate: 0.001, learning_rate_half_life: 0}
  - name: lstm_sgd
    model: lstm
    fixed: {optimizer: sgd, learning_rate: 0.01, learning_rate_half_life: 0}
  - {name: lstm_decaying, model: lstm}
  - seasonal
  - lookup
  - autoregression
