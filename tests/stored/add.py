"""Store each case that has no file yet: python -m tests.stored.add"""

import pickle

from tests.stored.answers import answers
from tests.stored.cases import CASES, FOLDER


def add_missing(folder=FOLDER, cases=CASES):
    """Return the names of the new files. An existing file is never touched."""
    names = [name for name in cases if not (folder / f"{name}.pkl").exists()]
    for name in names:
        model, X = cases[name]()
        # Under protocol 5, numpy writes some arrays in a way that older ones refuse.
        content = pickle.dumps((model, X, answers(model, X)), protocol=4)
        with open(folder / f"{name}.pkl", "xb") as file:
            file.write(content)
    return names


if __name__ == "__main__":
    print(*add_missing(), sep="\n")
