"""The first call says why it is slow."""

import sys

import numba
import pytest

from skgm._jit._notice import NOTICE


@pytest.mark.parametrize("is_terminal", [False, True])
def test_compiling_is_announced_once_on_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(NOTICE, "is_given", False)

    def function():
        return 0

    function.__module__ = "skgm._jit"
    for _ in range(2):
        numba.njit(function)()
    assert capsys.readouterr().err.count("compiling") == is_terminal
