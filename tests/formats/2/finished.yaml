{
 "datasets": [
  "logistic",
  {
   "series": "sine",
   "period": 12
  }
 ],
 "steps": 200,
 "fixed": {
  "n_columns": 70,
  "n_active_columns": 8,
  "resolutions.value": 20,
  "chunk_length": 5,
  "n_column_synapses": 6,
  "cells_per_column": 3,
  "matching_threshold": 3,
  "second_layer_start": 30,
  "n_ar": 4
 },
 "search": {
  "alpha": {
   "low": 0,
   "high": 1,
   "step": 0.25
  },
  "update_method": [
   "A",
   "C"
  ]
 },
 "compare": [
  "seasonal",
  {
   "name": "lags",
   "model": "linear"
  }
 ],
 "trials": 4,
 "seeds": 1,
 "confirm": {
  "finalists": 2,
  "selection_seeds": 1,
  "seeds": 2
 }
}