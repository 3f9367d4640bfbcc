{
 "datasets": [
  {
   "path": "load.csv",
   "column": "kw",
   "known": [
    "price"
   ]
  }
 ],
 "horizon": "1..3",
 "fixed": {
  "n_columns": 128,
  "n_active_columns": 10
 },
 "trials": 2,
 "seeds": 1,
 "confirm": {
  "finalists": 2,
  "selection_seeds": 1,
  "seeds": 2
 }
}