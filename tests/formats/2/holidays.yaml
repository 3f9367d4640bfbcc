{
 "datasets": [
  {
   "path": "holidays.csv",
   "column": "sold",
   "group_by": "store",
   "known": [
    "is_holiday"
   ]
  }
 ],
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