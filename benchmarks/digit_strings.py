"""Strings of 2 to 7 digits, made by joining FSDD recordings of one speaker."""

import numpy as np

from skgm.datasets import join_sequences, load_sequences

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def load(path):
    """Return the training and test strings of the official split, as two Bunches.

    Frames are 13 static cepstra. Add normalisation and deltas to the joined strings.
    """
    digits = load_sequences(path)
    words = np.array(WORDS)[digits.target]
    return tuple(
        join_sequences(
            digits.data[rows], words[rows], digits.groups[rows], random_state=0
        )
        for rows in (~digits.is_test, digits.is_test)
    )
