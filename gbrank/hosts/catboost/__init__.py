"""CatBoost, as a reference to compare with. It cannot run gbrank's losses."""
