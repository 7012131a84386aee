# YetiRank in CatBoost's form, with every default spelt out. Run: gbrank train configs/yetirank.yaml --data FILE
model:
  host: lightgbm
  loss: {name: yetirank, permutations: 10, noise: logistic, discount: geometric, decay: 0.85}
