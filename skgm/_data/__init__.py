"""Validation and packing of sequences, tables and parameters."""

from ._checks import (
    check_choice,
    check_distribution,
    check_flag,
    check_integer,
    check_names,
    check_parameter,
    check_real,
    check_weights,
    make_rng,
)
from ._packing import as_sequence_list, pack_sequences, pack_table
from ._sequences import Array, Sequences, ragged
from ._tokens import check_alphabet, pack_tokens

__all__ = [
    "Array",
    "Sequences",
    "as_sequence_list",
    "check_alphabet",
    "check_choice",
    "check_distribution",
    "check_flag",
    "check_integer",
    "check_names",
    "check_parameter",
    "check_real",
    "check_weights",
    "make_rng",
    "pack_sequences",
    "pack_table",
    "pack_tokens",
    "ragged",
]
