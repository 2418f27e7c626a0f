"""The one EM driver, its threads, and what it knows of the data."""

from ._constraints import SMALLEST_PROBABILITY, Constraints, floor_fraction, reestimate
from ._curvature import STEP, Surface
from ._em import Fit, Trainable, collect, run_em
from ._extended import ExtendedStep
from ._folds import deal_folds, fingerprints, hold_out
from ._gate import DEFAULT_ALPHA, Gate, Inputs
from ._mixing_weights import fit_mixing_weights
from ._online import blend, recounted
from ._outlook import Outlook
from ._parameter_map import ParameterMap
from ._parameters import Parameter, Parametric, index_labels
from ._reservoir import Reservoir, as_sequences, with_batch
from ._restricted import finish_restricted, with_shared
from ._restrictions import Restrictions, split_masks
from ._statistics import Statistics, merge_statistics, segment_sums, sum_statistics
from ._stopping import Tolerance, check_tol
from ._subsample import subsample
from ._summary import Summary, hash_direction, hash_rank, summarize
from ._table import Table, draw_rows
from ._threads import parallel_map, run_jobs, single_threaded_openmp, threads
from ._warnings import CollapseWarning, quiet, warn, warn_user

__all__ = [
    "DEFAULT_ALPHA",
    "SMALLEST_PROBABILITY",
    "STEP",
    "CollapseWarning",
    "Constraints",
    "ExtendedStep",
    "Fit",
    "Gate",
    "Inputs",
    "Outlook",
    "Parameter",
    "ParameterMap",
    "Parametric",
    "Reservoir",
    "Restrictions",
    "Statistics",
    "Summary",
    "Surface",
    "Table",
    "Tolerance",
    "Trainable",
    "as_sequences",
    "blend",
    "check_tol",
    "collect",
    "deal_folds",
    "draw_rows",
    "fingerprints",
    "finish_restricted",
    "fit_mixing_weights",
    "floor_fraction",
    "hash_direction",
    "hash_rank",
    "hold_out",
    "index_labels",
    "merge_statistics",
    "parallel_map",
    "quiet",
    "recounted",
    "reestimate",
    "run_em",
    "run_jobs",
    "segment_sums",
    "single_threaded_openmp",
    "split_masks",
    "subsample",
    "sum_statistics",
    "summarize",
    "threads",
    "warn",
    "warn_user",
    "with_batch",
    "with_shared",
]
