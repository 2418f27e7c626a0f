"""Validation and packing of sequences, tables and parameters."""

from ._arrays import Array, ragged
from ._bag_packing import pack_bag
from ._bags import gathered, is_bag, map_bag, map_partitions, map_rows, refuse_bag
from ._checks import (
    check_choice,
    check_distribution,
    check_flag,
    check_integer,
    check_level,
    check_n_jobs,
    check_names,
    check_parameter,
    check_real,
    check_verbose,
    check_weights,
    make_rng,
)
from ._columns import find_places, refuse_frames
from ._index import paired
from ._labels import Labels, as_samples, check_labels
from ._lags import check_lags, with_lags
from ._mixed import column_labels, pack_mixed
from ._output import FrameOutputMixin, future_index, label_features, labelled
from ._packing import (
    as_sequence_list,
    checked_table,
    pack_sequences,
    pack_table,
    refuse_lengths,
)
from ._padding import extrapolate, repad, unpadded, with_padding
from ._parts import Parts
from ._sequences import Sequences
from ._side import (
    frames_of,
    group_rows,
    has_frames,
    keeps_side,
    side_names,
    with_frames,
)
from ._slices import Slices, unlabelled
from ._tables import (
    as_array,
    column_names,
    get_column,
    is_column,
    is_pandas,
    is_table,
    numeric_table,
    read_column,
    read_columns,
    unmasked,
)
from ._tokens import (
    check_alphabet,
    code_tokens,
    pack_tokens,
    widened,
)
from ._unseen import is_missing, refuse_unseen

__all__ = [
    "Array",
    "FrameOutputMixin",
    "Labels",
    "Parts",
    "Sequences",
    "Slices",
    "as_array",
    "as_samples",
    "as_sequence_list",
    "check_alphabet",
    "check_choice",
    "check_distribution",
    "check_flag",
    "check_integer",
    "check_labels",
    "check_lags",
    "check_level",
    "check_n_jobs",
    "check_names",
    "check_parameter",
    "check_real",
    "check_verbose",
    "check_weights",
    "checked_table",
    "code_tokens",
    "column_labels",
    "column_names",
    "extrapolate",
    "find_places",
    "frames_of",
    "future_index",
    "gathered",
    "get_column",
    "group_rows",
    "has_frames",
    "is_bag",
    "is_column",
    "is_missing",
    "is_pandas",
    "is_table",
    "keeps_side",
    "label_features",
    "labelled",
    "make_rng",
    "map_bag",
    "map_partitions",
    "map_rows",
    "numeric_table",
    "pack_bag",
    "pack_mixed",
    "pack_sequences",
    "pack_table",
    "pack_tokens",
    "paired",
    "ragged",
    "read_column",
    "read_columns",
    "refuse_bag",
    "refuse_frames",
    "refuse_lengths",
    "refuse_unseen",
    "repad",
    "side_names",
    "unlabelled",
    "unmasked",
    "unpadded",
    "widened",
    "with_frames",
    "with_lags",
    "with_padding",
]
