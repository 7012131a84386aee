"""XGBoost as a host."""
