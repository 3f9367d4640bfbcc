{
 "datasets": [
  {
   "path": "stores.csv",
   "column": "sold",
   "group_by": "store"
  }
 ],
 "horizon": "1..2",
 "model": "linear",
 "compare": [],
 "trials": 2,
 "seeds": 1,
 "confirm": {
  "finalists": 2,
  "selection_seeds": 1,
  "seeds": 2
 }
}