"""The grammar of HTK's text model files."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._data import Array
from .._data._files import (
    HTK_STRING,
    FilePath,
    as_text,
    file_error,
    read_bytes,
    unquote,
)
from ._htk_features import kind_code, kind_name

_BLANKS = re.compile(r"\s*")
_SYMBOL = re.compile(r"<\s*(\w+)\s*>|~([A-Za-z])")
_NUMBERS = re.compile(r"[^<~]*")
# A binary tag is a colon and a code, which no line of UTF-16 text has.
_BINARY_TAG = re.compile(rb":[\x01-\x08\x0e-\x1f]|(?<!\0):\0")
_UNSUPPORTED = {
    "<TMIX>": "tied-mixture models",
    "<DPROB>": "discrete models",
    "<LLTCOVAR>": "Cholesky covariances",
    **dict.fromkeys(
        ["<XFORM>", "<INPUTXFORM>", "<PARENTXFORM>", "~a", "~j", "~x"], "transforms"
    ),
    **dict.fromkeys(
        ["<DURATION>", "<POISSOND>", "<GAMMAD>", "<GEND>", "~d"], "duration models"
    ),
    "~r": "regression trees",
    "~b": "base classes",
}
# HTK accepts probabilities whose sum is this near to 1.
_SLACK = 0.01 + 1e-9


class State(NamedTuple):
    """A Gaussian is a mean with its variances or its covariance matrix."""

    weights: Array
    gaussians: list[tuple[Array, Array]]
    macro: str | None = None


class Transitions(NamedTuple):
    matrix: Array
    macro: str | None = None


class Definition(NamedTuple):
    states: list[State]
    transitions: Transitions


class Parser:
    """Reads files in turn. The macros and options of one hold for those after it."""

    def __init__(self, encoding: str) -> None:
        self.encoding = encoding
        self.macros: dict[tuple[str, str], Any] = {}
        self.models: dict[str, Definition] = {}
        self.options: dict[str, Any] = {}

    def parse(self, path: FilePath) -> None:
        content = read_bytes(path)
        if content.startswith((b"~", b":")) and (tag := _BINARY_TAG.search(content)):
            raise file_error(
                path,
                content.count(b"\n", 0, tag.start()) + 1,
                "these models are in HTK's binary form, and only text is read. HHEd "
                "with an empty script, and without -B, saves them as text.",
            )
        self.path, self.text = path, as_text(path, content, self.encoding)
        # The next thing to read is at `position`, and the last began at `mark`.
        self.mark = 0
        self._move(0)
        bodies: dict[str, Callable[[], Any]] = {
            "~s": self._state,
            "~m": self._gaussian,
            "~u": self._mean,
            "~v": self._variances,
            "~i": self._inverse,
            "~t": self._transitions,
            "~w": self._stream_weights,
        }
        if not self.text.strip():
            raise self._error("the file is empty.")
        while self.position < len(self.text):
            if self._accept("~o"):
                self._options()
            elif (symbol := self.symbol) in bodies:
                self._accept(symbol)
                key = symbol, self._string()
                if key in self.macros:
                    raise self._error(f"{symbol} {key[1]!r} is defined twice.")
                value = bodies[symbol]()
                if isinstance(value, State | Transitions):
                    value = value._replace(macro=key[1])
                self.macros[key] = value
            else:
                name = self._string() if self._accept("~h") else Path(path).name
                if name in self.models and self.symbol == "<BEGINHMM>":
                    raise self._error(f"the model {name!r} is defined twice.")
                self.models[name] = self._model()

    # Tokens

    def _error(self, cause: str) -> ValueError:
        return file_error(self.path, self.text.count("\n", 0, self.mark) + 1, cause)

    def _move(self, position: int) -> None:
        """Go to the first token from `position`, and see if it is a tag or a macro."""
        blanks = _BLANKS.match(self.text, position)
        assert blanks is not None
        self.position, self.symbol = blanks.end(), ""
        if match := _SYMBOL.match(self.text, self.position):
            self.symbol = f"<{match[1].upper()}>" if match[1] else match[0].lower()
            self.after = match.end()

    def _accept(self, symbol: str) -> bool:
        if self.symbol != symbol:
            return False
        self.mark = self.position
        self._move(self.after)
        return True

    def _expect(self, symbol: str) -> None:
        if not self._accept(symbol):
            raise self._unexpected(symbol)

    def _unexpected(self, wanted: str) -> ValueError:
        if self.position == len(self.text):
            return self._error(f"the file is truncated: {wanted} should follow.")
        self.mark = self.position
        if feature := _UNSUPPORTED.get(self.symbol):
            return self._error(f"{feature} ({self.symbol}) are not supported.")
        found = self.text[self.position : self.position + 30].split("\n")[0]
        return self._error(f"expected {wanted}, not {found!r}.")

    def _string(self) -> str:
        match = HTK_STRING.match(self.text, self.position)
        if self.symbol or not match:
            raise self._unexpected("a name")
        self.mark = self.position
        self._move(match.end())
        try:
            return unquote(match, self.encoding)
        except ValueError as error:
            raise self._error(str(error)) from None

    def _numbers(self, count: int | None = None) -> Array:
        """Read all the numbers up to the next tag, so no size in the file allocates."""
        match = _NUMBERS.match(self.text, self.position)
        assert match is not None
        words = match[0].split()
        self._move(match.end())
        try:
            values = np.array(words, np.float64)
        except ValueError as error:
            raise self._error(f"bad number after this tag: {error!s:.80}.") from None
        if not len(values):
            raise self._unexpected("a number")
        if not (abs(values) < 1e39).all():
            raise self._error("a number after this tag is NaN, infinite or too large.")
        return values if count is None else self._counted(values, count)

    def _counted(self, values: Array, count: int) -> Array:
        if len(values) != count:
            cut = len(values) < count and self.position == len(self.text)
            fault = "the file is truncated: " if cut else ""
            raise self._error(f"{fault}expected {count} numbers, not {len(values)}.")
        return values

    def _whole(self, value: float, least: int = 1) -> int:
        if value < least or value % 1:
            raise self._error(f"expected a whole number from {least}, not {value:g}.")
        return int(value)

    def _integer(self, least: int = 1) -> int:
        return self._whole(self._numbers(1)[0], least)

    def _sized(self, tag: str, count: Callable[[int], int]) -> tuple[int, Array]:
        self._expect(tag)
        values = self._numbers()
        size = self._whole(values[0])
        return size, self._counted(values[1:], count(size))

    def _reference(self, symbol: str) -> Any:
        if not self._accept(symbol):
            return None
        if (key := (symbol, self._string())) not in self.macros:
            raise self._error(
                f"{symbol} {key[1]!r} is not defined. If another file defines it, pass "
                "that file first."
            )
        return self.macros[key]

    # Grammar

    def _set(self, option: str, value: Any) -> None:
        if (old := self.options.setdefault(option, value)) != value:
            raise self._error(f"the {option} is {value} here, but was {old} before.")

    def _options(self) -> None:
        while symbol := self.symbol:
            if self._accept("<VECSIZE>"):
                self._set("vector size", self._integer())
            elif self._accept("<STREAMINFO>"):
                sizes = self._numbers()
                if sizes[0] != 1:
                    raise self._error("models with several streams are not supported.")
                self._set("vector size", self._whole(self._counted(sizes, 2)[1]))
            elif self._accept("<HMMSETID>"):
                self._string()
            elif symbol in ("<NULLD>", "<DIAGC>", "<FULLC>"):
                self._accept(symbol)
            else:
                try:
                    kind = kind_name(kind_code(symbol[1:-1]))
                except ValueError:
                    return
                self._accept(symbol)
                self._set("parameter kind", kind)

    def _model(self) -> Definition:
        self._expect("<BEGINHMM>")
        self._options()
        self._expect("<NUMSTATES>")
        size = self._integer(least=3)
        self._options()
        states: dict[int, State] = {}
        while len(states) < size - 2:
            self._expect("<STATE>")
            index = self._integer(least=2)
            if index >= size or index in states:
                raise self._error(f"state {index} is repeated, or above {size - 1}.")
            states[index] = self._state()
        transitions = self._transitions()
        if (found := len(transitions.matrix)) != size:
            raise self._error(f"the transitions are for {found} states, not {size}.")
        self._expect("<ENDHMM>")
        return Definition([states[index] for index in sorted(states)], transitions)

    def _state(self) -> State:
        if shared := self._reference("~s"):
            return shared
        start = self.position
        n_mix = self._integer() if self._accept("<NUMMIXES>") else 1
        if self.symbol in ("<SWEIGHTS>", "~w"):
            self._stream_weights()
        if self._accept("<STREAM>") and self._integer() != 1:
            raise self._error("models with several streams are not supported.")
        if n_mix == 1 and self.symbol != "<MIXTURE>":
            return State(np.ones(1), [self._gaussian()])
        # HTK leaves out Gaussians whose weight has vanished.
        found: dict[int, tuple[float, tuple[Array, Array]]] = {}
        while not found or self.symbol == "<MIXTURE>":
            self._expect("<MIXTURE>")
            number, weight = self._numbers(2)
            index = self._whole(number)
            if index > n_mix or index in found:
                raise self._error(f"mixture {index} is repeated, or above {n_mix}.")
            found[index] = weight, self._gaussian()
        if len(found) < n_mix and self.position == len(self.text):
            total = sum(weight for weight, _ in found.values())
            if total < 1 - _SLACK:
                raise self._unexpected("<MIXTURE>")
        weights, gaussians = zip(*(found[index] for index in sorted(found)))
        self.mark = start
        return State(self._normalized(np.array(weights), "weights"), list(gaussians))

    def _normalized(self, values: Array, what: str) -> Array:
        if values.min() < 0:
            raise self._error(f"the {what} include a negative number.")
        if abs(values.sum() - 1) > _SLACK:
            raise self._error(f"the {what} sum to {values.sum():g}, not 1.")
        return values / values.sum()

    def _stream_weights(self) -> bool:
        if not self._reference("~w") and list(self._sized("<SWEIGHTS>", int)[1]) != [1]:
            raise self._error("stream weights other than a single 1 are not supported.")
        return True

    def _gaussian(self) -> tuple[Array, Array]:
        if shared := self._reference("~m"):
            return shared
        if self._accept("<RCLASS>"):
            self._integer(least=0)
        mean = self._mean()
        is_full = self.symbol in ("<INVCOVAR>", "~i")
        covariance = self._inverse() if is_full else self._variances()
        if self._accept("<GCONST>"):
            self._numbers(1)
        return mean, covariance

    def _vector(self, tag: str) -> Array:
        size, values = self._sized(tag, int)
        self._set("vector size", size)
        return values

    def _mean(self) -> Array:
        shared = self._reference("~u")
        return self._vector("<MEAN>") if shared is None else shared

    def _variances(self) -> Array:
        if (shared := self._reference("~v")) is not None:
            return shared
        values = self._vector("<VARIANCE>")
        if values.min() <= 0:
            raise self._error(f"variances must be positive, not {values.min():g}.")
        return values

    def _inverse(self) -> Array:
        """Read the upper triangle of a precision matrix, and return its inverse."""
        if (shared := self._reference("~i")) is not None:
            return shared
        size, values = self._sized("<INVCOVAR>", lambda n: n * (n + 1) // 2)
        self._set("vector size", size)
        precision = np.zeros((size, size))
        precision.T[np.triu_indices(size)] = values
        try:
            factor = np.linalg.inv(np.linalg.cholesky(precision))
            with np.errstate(over="raise", invalid="raise"):
                covariance = factor.T @ factor
            np.linalg.cholesky(covariance)
        except (np.linalg.LinAlgError, FloatingPointError):
            raise self._error("the matrix is not positive definite.") from None
        return covariance

    def _transitions(self) -> Transitions:
        if shared := self._reference("~t"):
            return shared
        size, values = self._sized("<TRANSP>", lambda n: n * n)
        matrix = values.reshape(size, size)
        for number, row in enumerate(matrix[:-1], 1):
            row[:] = self._normalized(row, f"transitions from state {number}")
        if matrix[:-1, 0].any():
            raise self._error("a transition leads back to the entry state.")
        if not (matrix[0, 1:-1].any() and matrix[1:-1, -1].any()):
            raise self._error("no transition enters, or none leaves, emitting states.")
        return Transitions(matrix)
