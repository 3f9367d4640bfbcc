{
 "datasets": [
  {
   "path": "plain.csv"
  }
 ],
 "model": "smooth.py:Smooth",
 "sampler": "cmaes",
 "compare": [],
 "lookahead": 1,
 "trials": 14,
 "seeds": 1,
 "confirm": {
  "finalists": 2,
  "selection_seeds": 1,
  "seeds": 2
 }
}