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
  "second_layer_start": 30
 },
 "search": {
  "n_ar": {
   "low": 3,
   "high": 6
  },
  "punishment": {
   "low": 0.001,
   "high": 0.05
  }
 },
 "compare": [],
 "lookahead": 1,
 "trials": 12,
 "seeds": 1,
 "confirm": {
  "finalists": 2,
  "selection_seeds": 1,
  "seeds": 2
 }
}