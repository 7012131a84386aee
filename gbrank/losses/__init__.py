"""The losses. Importing a loss's module registers it."""

from gbrank.losses.base import LOSSES, Loss, as_loss
from gbrank.losses.bce import BCE
from gbrank.losses.bpr import BPR
from gbrank.losses.confusion import estimate_confusion, neighbor_confusion
from gbrank.losses.custom import PairLoss, QueryLoss
from gbrank.losses.lambdaloss import LambdaLoss
from gbrank.losses.lambdarank import LambdaRank
from gbrank.losses.query_rmse import QueryRMSE
from gbrank.losses.rcr import RCR
from gbrank.losses.softmax import Softmax
from gbrank.losses.weighted_sum import WeightedSum
from gbrank.losses.yetirank import YetiRank

__all__ = [
    "BCE",
    "BPR",
    "LOSSES",
    "RCR",
    "LambdaLoss",
    "LambdaRank",
    "Loss",
    "PairLoss",
    "QueryLoss",
    "QueryRMSE",
    "Softmax",
    "WeightedSum",
    "YetiRank",
    "as_loss",
    "estimate_confusion",
    "neighbor_confusion",
]
