"""Validation perplexities of class, maximum entropy and interpolated models."""

from __future__ import annotations

import argparse
import lzma
import time
from pathlib import Path

from skgm.language import (
    ClassNGramModel,
    InterpolatedLanguageModel,
    MaxEntLanguageModel,
    NGramModel,
)

WORDS = ("words", NGramModel())
CLASSES = ("classes", ClassNGramModel(n_classes=300))
MODELS = {
    "Kneser-Ney trigram": NGramModel(),
    "100 classes": ClassNGramModel(),
    "300 classes": ClassNGramModel(n_classes=300),
    "maximum entropy": MaxEntLanguageModel(),
    "words + 300 classes": InterpolatedLanguageModel([WORDS, CLASSES]),
    "words + 300 classes + maximum entropy": InterpolatedLanguageModel(
        [WORDS, CLASSES, ("maxent", MaxEntLanguageModel())]
    ),
}


def read_sentences(path: Path) -> list[list[str]]:
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        return [line.split() for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.class_models", description=__doc__
    )
    parser.add_argument("folder", type=Path, help="holds ptb.{train,valid}.txt.xz")
    folder = parser.parse_args().folder
    train = read_sentences(folder / "ptb.train.txt.xz")
    valid = read_sentences(folder / "ptb.valid.txt.xz")
    ClassNGramModel().fit(train[:10])  # Compiling is not timed.
    print("| Model | Perplexity | CPU seconds to fit | Weights |\n|---|---|---|---|")
    for name, model in MODELS.items():
        start = time.process_time()
        model.fit(train)
        seconds = time.process_time() - start
        weights = ", ".join(f"{w:.2f}" for w in getattr(model, "weights_", []))
        print(f"| {name} | {model.perplexity(valid):.1f} | {seconds:.1f} | {weights} |")


if __name__ == "__main__":
    main()
