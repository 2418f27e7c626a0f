"""The manual's recipe, on the few recordings of AN4 that are at hand."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "recognition.md"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Pronunciations of")
def test_the_recipe_runs_from_sound_files(shared_data, tmp_path):
    source = shared_data / "an4"
    text = (source / "wav" / "text").read_text()
    names = [line.split()[0] for line in text.splitlines()]
    for part in "train", "test":
        (folder := tmp_path / "data" / part).mkdir(parents=True)
        (folder / "text").write_text(text)
        sounds = (f"{name} {source / 'wav' / name}.wav\n" for name in names)
        (folder / "wav.scp").write_text("".join(sounds))
        speakers = (f"{name} {name.split('-')[1]}\n" for name in names)
        (folder / "utt2spk").write_text("".join(speakers))
    blocks = re.findall(r"^```python\n(.*?)^```", PAGE.read_text("utf-8"), re.S | re.M)
    [recipe], names = [block for block in blocks if "def evaluate" in block], {}
    assert len(recipe.splitlines()) < 30
    exec(recipe, names)
    folders = tmp_path / "data" / "train", tmp_path / "data" / "test"
    # It decodes its own training speech, so only a broken pipeline does badly.
    assert names["evaluate"](folders, source / "an4.dic", source / "an4.lm") < 0.2
