import re

import numpy as np
import pytest

from skgm.demo import main


def errors(output):
    return [float(x) for x in re.findall(r"error +([\d.]+)%", output)]


def test_default_run(capsys):
    main([])
    output = capsys.readouterr().out
    augmented, plain = errors(output)
    assert augmented <= plain < 5
    # Cobb dates the change to 1898, with a mean of 850 after it.
    assert "1871 to 1898: state 1\n1899 to 1970: state 0" in output
    mean = float(re.search(r"means\[0, 0\] +([\d.]+)", output)[1])
    assert mean == pytest.approx(850, abs=2)


def test_file_without_a_split(tmp_path, capsys):
    y = np.arange(24) % 2
    frames = (
        np.random.default_rng(0).normal(size=(240, 2)) + 9 * np.repeat(y, 10)[:, None]
    )
    np.savez(tmp_path / "set.npz", frames=frames, lengths=np.full(24, 10), y=y)
    main([str(tmp_path / "set.npz")])
    assert errors(capsys.readouterr().out) == [0, 0]


def test_missing_file_gets_a_message(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path / "absent.npz")])
    assert "absent.npz" in capsys.readouterr().err
