"""The examples in the README and the manual run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/usage.md",
        "docs/tables.md",
        "docs/format.md",
        "docs/pruning.md",
        "docs/family.md",
        "docs/reading.md",
        "docs/export.md",
        "docs/dask.md",
    ],
)
@pytest.mark.filterwarnings(
    "ignore::gputree.BackendFallbackWarning", "ignore::PendingDeprecationWarning"
)
def test_examples_run_and_print_a_tree(page, capsys, monkeypatch, tmp_path, figures):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)

    exec("\n".join(examples), {})

    assert "|-- " in capsys.readouterr().out
