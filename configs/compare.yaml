# The ranking losses in both hosts, against the peers' own. Run: gbrank compare configs/compare.yaml --data FILE
models:
  - {host: catboost, objective: YetiRank}
  - {host: lightgbm, objective: lambdarank}
  - {host: xgboost, objective: "rank:ndcg"}
  - {host: lightgbm, loss: yetirank}
  - {host: lightgbm, loss: lambdarank}
  - {host: lightgbm, loss: bpr}
  - {host: lightgbm, loss: softmax}
  - {host: lightgbm, loss: queryrmse}
  - {host: xgboost, loss: yetirank}
  - {host: xgboost, loss: lambdarank}
  - {host: xgboost, loss: bpr}
  - {host: xgboost, loss: softmax}
  - {host: xgboost, loss: queryrmse}
