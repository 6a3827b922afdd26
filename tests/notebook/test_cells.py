"""A `%%script` cell shows what a notebook's own cell would."""

import base64
import io
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from support.kernels import Kernel
from support.recordings import ON_HOST

PENGUINS = Path(__file__).parents[2] / "notebooks/data/penguins.csv"
BIRDS = "-i birds=@file:penguins.csv"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "jupyter-agent.toml").write_text(ON_HOST)
    shutil.copy(PENGUINS, folder)
    with Kernel(folder, {"JUPYTER_AGENT_HOME": str(tmp_path_factory.mktemp("home"))}) as kernel:
        yield kernel


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text, re.DOTALL)


def colours(cell):
    """The colour at the middle of each figure."""
    images = (Image.open(io.BytesIO(base64.b64decode(each))) for each in cell.data("image/png"))
    return [each.convert("RGB").getpixel((each.width // 2, each.height // 2)) for each in images]


FIGURES = """%%script --name figures --into r
import sys
import matplotlib
matplotlib.use("Agg")
import matplotlib.pyplot as plt

def fill(red):
    plt.imshow([[[red, 0, 0]]])

fill(1); plt.show()
print("between")
fill(2); plt.title("B"); plt.savefig("output/saved.png"); plt.show()
for red in (3, 4):
    plt.figure(); fill(red); plt.show(); plt.close()
plt.savefig("output/after.png")
fill(5); plt.savefig("output/changed.png"); fill(6)
sys.exit()
"""


def test_each_figure_is_shown_once_and_in_its_place(kernel):
    cell = kernel.run(FIGURES)
    assert [red for red, _, _ in colours(cell)] == [1, 2, 3, 4, 6, 4, 5]
    assert in_order(cell.text, "figure-1.png", "between", "saved.png", "figure-2.png")
    names = ["figure-1", "saved", "figure-2", "figure-3", "figure-4", "after", "changed"]
    assert kernel.value("[path.stem for path in r.files.values()]") == repr(names)
    assert colours(kernel.run(FIGURES)) == colours(cell)


def test_display_and_the_last_expression_are_shown_in_order_and_kept(kernel):
    cell = kernel.run(
        f"%%script --name shown {BIRDS} -i minimum=6000 --into r\n"
        "print('first', end='')\n"
        "display(birds.isna().sum(), {'a': '<b>'})\n"
        "print('then', 'WARNING: few rows', sep='\\n')\n"
        "glue('heavy', (birds.body_mass_g >= minimum).sum())\n"
        "birds.groupby('species').agg({'body_mass_g': ['max']})"
    )
    assert in_order(cell.text, "first", "8 rows", "{'a': '<b>'}", "then", "Gentoo", "6300", "heavy")
    assert cell.text.count("few rows") == 1 and "Warning: few rows" in cell.text
    assert cell.html.count('<table class="ja-table">') == 2 and "<b>" not in cell.html
    assert kernel.value("list(r.files), r.values") == (
        "(['table-1.csv', 'text-1.out', 'table-2.csv', 'values.json'], {'heavy': 4})"
    )
    assert kernel.value("list(r.tables['table-2.csv'])") == "['species', 'body_mass_g max']"
    assert "Gentoo" in kernel.value("r.runs[0]['log']")  # which is what the model reads
    assert "42" not in kernel.run("%%script --name quiet\n6 * 7;  # not shown").text


def test_an_r_cell_does_the_same(kernel, rscript):
    cell = kernel.run(
        f"%%script --name in-r --type r {BIRDS} --into r\n"
        "for (n in 1:2) { cat('plot', n, '\\n'); plot(n) }\n"
        "invisible(dev.off())\n"
        "display(table(birds$species, birds$sex))\n"
        "plot(3)\n"
        "nrow(birds)"
    )
    assert in_order(cell.text, "plot 1", "figure-1", "plot 2", "figure-2", "3 rows", "[1] 344")
    assert len(set(cell.data("image/png"))) == 3
    assert kernel.value("r.tables['table-1.csv'].female.tolist()") == "[73, 34, 58]"


def test_an_error_leads_with_its_line_and_message_and_keeps_what_came_before(kernel):
    code = "display(birds.head(2))\nbirds.groupby('species').mean()"
    cell = kernel.run(f"%%script --name broken {BIRDS}\n{code}", fails=True)
    assert cell.text.splitlines()[1].strip().startswith("line 2: TypeError: ")
    assert cell.error["traceback"][0].startswith("line 2: TypeError: ")
    assert "2 rows" in cell.text and "site-packages" not in cell.text
    cell = kernel.run("%%script --name broken\nx = 1\ndef f(:", fails=True)
    assert cell.error["traceback"][0].startswith("line 2: SyntaxError: ")


@pytest.mark.parametrize("count", [5_000, 100_000])
def test_long_output_keeps_both_ends_and_says_that_it_was_cut(kernel, count):
    text = kernel.run(f"%%script --name long --type shell\nseq -f 'row %g.' {count}").text
    assert in_order(text, "row 1.", "cut here", f"row {count}.") and len(text) < 20_000


def test_what_a_cell_wrote_is_whole_in_the_cell_its_tables_and_the_next_step(kernel):
    code = "birds[['sex', 'body_mass_g']].to_csv('output/t.csv', index=False)"
    assert "344 rows" in kernel.run(f"%%script --name wrote {BIRDS} --into r\n{code}").text
    assert kernel.value("len(r.tables['t.csv'])") == "344"
    line = "%%script --name next -i t=@file:analysis/nodes/wrote/output/t.csv"
    assert kernel.run(f"{line}\nprint(len(t))").text.endswith("\n  344")


def test_a_variable_is_previewed_as_a_file_is(kernel):
    kernel.run(
        "import numpy as np, pandas as pd, polars as pl\n"
        "df = pd.DataFrame({'x': [1.5, None], 'n': pd.array([None, 2])}, [2019, 2021])\n"
        "s = pd.Series(range(50), [f'shop {n}' for n in range(50)])\n"
        "other, array = pl.DataFrame({'a': [7]}), np.arange(99)"
    )
    frame, series, other, array = (
        kernel.run(f"%agent_show @var:{name}", person=False).text
        for name in ("df", "s", "other", "array")
    )
    assert "2021" in frame and "nan" not in frame and "NA" not in frame
    assert "shop 9" in series and "10 of 50 rows" in series
    assert "7" in other and "1 row" in other
    assert "Only the first" in array
