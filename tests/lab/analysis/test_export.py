import csv
import io
import math

import numpy as np
import pytest
from PIL import Image
from support import record_run

from lab.cli.export import export
from lab.errors import LabError


def test_csv_is_tidy_and_holds_no_formula(lab):
    rows = [{"step": 1, "time": 0.5, "score": -2.0, "=cmd()": -math.inf}, {"step": 2, " @a;+b": math.nan}]
    first = record_run(lab, lab.script(), score=4, rows=rows, name='-1,"2"')
    second = record_run(lab, rows=[{"step": 9, "score": 1}])
    table = list(csv.reader(io.StringIO(lab("export", first.id, second.id, "--csv").stdout)))
    name = '\'-1,"2"'
    assert table == [
        ["run_id", "name", "step", "time", "metric", "value"],
        [first.id, name, "1", "0.5", "score", "-2.0"],
        [first.id, name, "1", "0.5", "'=cmd()", "-1e999"],
        [first.id, name, "2", "", "'@a;'+b", "nan"],
        [first.id, name, "2", "", "final/score", "4"],
        [second.id, "", "9", "", "score", "1"],
    ]
    assert float(table[2][-1]) == -math.inf


def test_a_figure_shows_each_config_in_its_own_colour(lab):
    lab.script()
    rows = [{"step": step, "score": math.nan if step == 7 else step, "$odd_$": 1} for step in range(500)]
    ids = [record_run(lab, sets={"train.seed": seed}, score=seed, rows=rows).id for seed in (1, 2)]
    ids.append(
        record_run(lab, sets={"train.lr": 0.5}, rows=[{"step": 0, "score": 9}, {"step": 400, "score": 9}]).id
    )
    export(*ids, plot=lab.folder / "curves.png")
    pixels = np.array(Image.open(lab.folder / "curves.png").convert("RGB"))
    blue, orange, green = (
        (pixels == colour).all(2).sum() for colour in ((0, 114, 178), (213, 94, 0), (0, 158, 115))
    )
    assert blue > 1000 and orange > 700 and green == 0


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "name runs and a format"),
        ({"csv": True, "metric": ["scor"]}, "did you mean score"),
        ({"plot": "a.bmp"}, ".png, .pdf, .svg"),
        ({"plot": "nowhere/a.png"}, "no folder nowhere"),
    ],
)
def test_bad_requests_say_what_to_do(lab, options, said):
    run = record_run(lab, lab.script(), rows=[{"step": 1, "score": 1}])
    with pytest.raises(LabError, match=said):
        export(run.id, **options)
