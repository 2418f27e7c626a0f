"""Perplexity of n-gram models on the Penn Treebank, and fitting time against nltk."""

from __future__ import annotations

import argparse
import lzma
from pathlib import Path
from time import process_time

from skgm.language import NGramModel

SMOOTHINGS = ("kneser-ney", "katz", "deleted-interpolation")


def load_ptb(folder: str | Path, split: str) -> list[list[str]]:
    """Read the sentences of the split "train", "valid" or "test"."""
    with lzma.open(Path(folder, f"ptb.{split}.txt.xz"), "rt", encoding="utf-8") as file:
        return [line.split() for line in file]


def time_nltk(sentences: list[list[str]]) -> float:
    """Return the CPU seconds that nltk takes to fit a Kneser-Ney trigram."""
    from nltk.lm import KneserNeyInterpolated
    from nltk.lm.preprocessing import padded_everygram_pipeline

    start = process_time()
    KneserNeyInterpolated(3).fit(*padded_everygram_pipeline(3, sentences))
    return process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.language", description=__doc__
    )
    parser.add_argument("folder", help="holds ptb.{train,valid,test}.txt.xz")
    parser.add_argument("--splits", nargs="+", default=["valid", "test"])
    parser.add_argument("--no-nltk", action="store_true")
    options = parser.parse_args()
    train = load_ptb(options.folder, "train")
    held_out = [load_ptb(options.folder, split) for split in options.splits]
    print("| Smoothing | Order |", " | ".join(options.splits), "| Fit, CPU s |")
    seconds = {}
    for smoothing in SMOOTHINGS:
        for order in (3, 5):
            start = process_time()
            model = NGramModel(order, smoothing=smoothing).fit(train)
            seconds[smoothing, order] = took = process_time() - start
            figures = " | ".join(f"{model.perplexity(X):.1f}" for X in held_out)
            print(f"| {smoothing} | {order} | {figures} | {took:.2f} |", flush=True)
    if not options.no_nltk:
        peer = time_nltk(train)
        ratio = peer / seconds["kneser-ney", 5]
        print(f"nltk's trigram: {peer:.1f} s, {ratio:.1f} times the Kneser-Ney 5-gram")


if __name__ == "__main__":
    main()
