"""One-line hints where the data shows that YetiRank is the wrong tool."""

from collections.abc import Iterable

import numpy as np

from gbrank.data.ranking_data import RankingData
from gbrank.experiment.config import ModelConfig
from gbrank.losses import YetiRank


def hints(models: Iterable[ModelConfig], data: RankingData) -> list[str]:
    using = [model for model in models if isinstance(model.recipe().own_loss, YetiRank)]
    found = []
    if using and len(np.unique(data.labels)) == 2:
        found.append("The labels are binary, so YetiRank is only a weighted BPR. Compare it with bpr and softmax.")
        if not data.columns.keys() & {"position", "propensity", "sampling_probability"}:
            found.append(
                "If these labels are clicks, they are biased by position. Set data.position or data.propensity."
            )
    if "value" in data.columns and any(model.calibration is None for model in using):
        found.append(
            "YetiRank's scores are no probabilities, so they cannot multiply a value. Set calibration, or use loss rcr."
        )
    return found
