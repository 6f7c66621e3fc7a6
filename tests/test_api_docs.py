import re
import shutil
from pathlib import Path


def test_the_examples_of_the_api_page_run(labelled_tiles, tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/api.md").read_text()
    shutil.copytree(labelled_tiles, tmp_path / "tiles")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["report"].written == [Path("classified/tile_4.laz")]
    assert names["run"].val_miou > 50
    assert Path("corner.png").exists()
