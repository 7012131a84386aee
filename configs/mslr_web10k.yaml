# The published split of MSLR-WEB10K (Qin and Liu, Microsoft), unpacked beside configs/. Change Fold1 for the others.
data:
  path: ../MSLR-WEB10K/Fold1/train.txt
  validation: ../MSLR-WEB10K/Fold1/vali.txt
  test: ../MSLR-WEB10K/Fold1/test.txt
metrics: [ndcg@10, ndcg@5, ndcg@1, err@10]
empty: one # As LightGBM, XGBoost and CatBoost score queries with no relevant row.
models:
  - {host: catboost, objective: YetiRank}
  - {host: lightgbm, objective: lambdarank}
  - {host: lightgbm, loss: yetirank}
  - {host: xgboost, loss: yetirank}
