# `make demo`: the same models on a seeded synthetic table with user, item and shop ids, tested in time order.
data:
  synthetic: {queries: 1000, rows_per_query: [10, 30], features: 12, items: 2000, days: 60}
folds: 3
models:
  - {name: CatBoost YetiRank, host: catboost, objective: YetiRank}
  - {name: LightGBM lambdarank, host: lightgbm, objective: lambdarank}
  - {name: gbrank YetiRank in LightGBM, host: lightgbm, loss: yetirank}
  - {name: gbrank YetiRank in XGBoost, host: xgboost, loss: yetirank}
