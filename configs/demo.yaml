# `make demo`: gbrank against CatBoost and LightGBM's own objective, on seeded synthetic data.
data:
  synthetic: {queries: 800, rows_per_query: [10, 40], features: 20}
folds: 3
models:
  - {name: CatBoost YetiRank, host: catboost, objective: YetiRank}
  - {name: LightGBM lambdarank, host: lightgbm, objective: lambdarank}
  - {name: gbrank YetiRank in LightGBM, host: lightgbm, loss: yetirank}
  - {name: gbrank YetiRank in XGBoost, host: xgboost, loss: yetirank}
