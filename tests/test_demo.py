import re

import numpy as np
import pytest

from skgm.demo import main


def errors(capsys):
    return [float(x) for x in re.findall(r"error +([\d.]+)%", capsys.readouterr().out)]


def test_default_run(capsys):
    main([])
    augmented, plain = errors(capsys)
    assert augmented <= plain < 5


def test_file_without_a_split(tmp_path, capsys):
    y = np.arange(24) % 2
    frames = (
        np.random.default_rng(0).normal(size=(240, 2)) + 9 * np.repeat(y, 10)[:, None]
    )
    np.savez(tmp_path / "set.npz", frames=frames, lengths=np.full(24, 10), y=y)
    main([str(tmp_path / "set.npz")])
    assert errors(capsys) == [0, 0]


def test_missing_file_gets_a_message(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path / "absent.npz")])
    assert "absent.npz" in capsys.readouterr().err
