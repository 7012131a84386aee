"""A trained model: how it is fitted, used, stored and exported. `Ranker` and the commands share all of it."""
