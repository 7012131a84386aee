from gbrank.losses import *
from gbrank.metrics import evaluate
from gbrank.hosts.lightgbm.adapters import *
from gbrank.hosts.xgboost.adapters import *
from gbrank.hosts.callbacks import attach
