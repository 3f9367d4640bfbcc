{
 "datasets": [
  {
   "path": "sensors/*.csv",
   "column": "kw",
   "labels": "is_faulty"
  }
 ],
 "folds": 3,
 "trials": 2
}