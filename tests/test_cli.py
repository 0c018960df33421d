"""The `gputree` command."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree.estimators.front import ESTIMATORS
from tests import zoo
from tests.support import require, shared_file


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """In a folder with rows.csv and its model. It gives standard output and standard error."""
    from gputree.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gputree.growth.progress._CompileNotice.is_given", True)  # cached or not
    rows = zoo.table()[["amount", "city", "day", "level", "label"]]
    rows.assign(id=[f"{i:05}" for i in range(len(rows))]).to_csv("rows.csv", index=False)
    gputree.fit("rows.csv", "label", ignore=["id", "level"], max_depth=3).save("model")

    def run(line, *more, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return out, err

    return run


def test_titanic_gives_a_tree_worth_showing(run):
    out, err = run("fit --target survived --prune cv", shared_file("data/titanic.csv"))

    assert out.splitlines()[1:3] == [
        "all: 0 (61.8% of 1,309 rows)",
        "|-- sex is not female: 0 (80.9% of 843 rows)",
    ]
    assert {"age", "pclass"} <= set(out.split())
    assert not {"name", "ticket", "cabin", "Cut"} & set(out.split())
    assert "left out 'name', 'ticket', 'cabin'" in err


def test_banknote_is_cross_validated_as_it_is(run):
    out, err = run("cv --json", shared_file("data/data_banknote_authentication.csv"))

    found = json.loads(out)
    assert found["n_rows"] == 1372
    assert found["mean"]["accuracy"] > 0.97
    assert found["baseline"]["accuracy"] == pytest.approx(762 / 1372, abs=1e-3)
    assert "the target is the last column, 4" in err


@pytest.mark.parametrize("model", ESTIMATORS)
def test_fit_saves_the_model_that_the_library_gives(run, model):
    out, _ = run(f"fit rows.csv -t label --ignore level,id --model {model} -o new --json")

    expected = gputree.fit("rows.csv", "label", ignore=["level", "id"], model=model, random_state=0)
    assert gputree.load("new").to_text(max_depth=None) == expected.to_text(max_depth=None)
    assert json.loads(out)["importances"] == expected.feature_importances_.tolist()
    assert run("show new")[0].splitlines()[:3] == expected.to_text().splitlines()[:3]


def test_any_parameter_can_be_set_and_an_identifier_kept(run):
    run(
        "fit rows.csv -t label --keep id --set criterion=entropy --set cp=0.01 -o new --set",
        'priors={"low": 0.5, "mid": 0.25, "high": 0.25}',
    )

    model = gputree.load("new")
    assert (model.criterion, model.cp, model.priors["low"]) == ("entropy", 0.01, 0.5)
    assert "id" in model.feature_names_in_


def test_predictions_keep_their_order_and_identifiers(run):
    out, err = run("predict model rows.csv --id id --proba")

    found, model = pd.read_csv(io.StringIO(out), dtype={"id": str}), gputree.load("model")
    assert found["id"].tolist() == [f"{i:05}" for i in range(1200)]
    assert_array_equal(found["prediction"], model.predict("rows.csv"))
    assert_array_equal(found.filter(like="probability_"), model.predict_proba("rows.csv"))
    assert json.loads(run("predict model rows.csv --id id --proba --json")[0]) == found.to_dict(
        "records"
    )
    assert run("predict model rows.csv --id id --proba -o out.csv") == ("", err)
    assert Path("out.csv").read_text() == out


def test_formulas_stay_text_and_controls_reach_only_files(run):
    cells = ["=1+1", "@SUM(A1)", "+x", "-2+3", "-5", "a;=1", "\x1b[2J", 2**60 + 1]
    pd.DataFrame({"=id": list(map(str, cells)), "x": range(8), "y": ["=a", "b"] * 4}).to_parquet(
        "f.parquet"
    )
    run("fit f.parquet --ignore =id -o new")

    out, _ = run("predict new f.parquet --id =id")
    run("predict new f.parquet --id =id -o out.csv")

    names, labels = zip(*csv.reader(io.StringIO(out)), strict=True)
    assert names == (
        "'=id",
        "'=1+1",
        "'@SUM(A1)",
        "'+x",
        "'-2+3",
        "-5",
        "a;=1",
        "\\x1b[2J",
        str(2**60 + 1),
    )
    assert labels[1:3] == ("'=a", "b")
    assert '"a;=1"' in out
    assert Path("out.csv").read_text() == out.replace("\\x1b", "\x1b")


def test_hostile_text_does_not_reach_the_terminal(run):
    X, y = zoo.hostile_table()
    X.assign(y=y).to_parquet("f.parquet")

    for line in (
        "fit f.parquet -o new",
        "show new --all",
        "show new --rules",
        "evaluate new f.parquet",
        "predict new f.parquet --proba",
        "export new --to dot",
        "show new --json",
    ):
        assert "".join(run(line)).replace("\n", "").isprintable()
    assert run("fit f.parquet -t none", status=1)[1][:-1].isprintable()


def test_evaluate_and_cv_score_beside_a_baseline(run):
    found = json.loads(run("evaluate model rows.csv --json")[0])

    assert found["metrics"] == gputree.load("model").evaluate("rows.csv").metrics
    lines = run("cv rows.csv -t level --max-depth 2 -k 3")[0].splitlines()
    assert [line.split()[0] for line in lines[2:]] == [
        "RMSE",
        *["fold"] * 3,
        "mean",
        "standard",
        "baseline:",
    ]


def test_a_headerless_file_is_fitted_predicted_and_evaluated(run):
    Path("bare.csv").write_text("a,1,5\nb,2,5\n,3,5\na,1,6\n")
    Path("new.csv").write_text("r1,2,5\nr2,1,5\n")

    _, err = run("fit bare.csv --no-header -t 0 --drop-missing-target -o new")

    assert "dropped 1 of 4 rows" in err
    assert run("predict new new.csv --no-header --id 0")[0] == "0,prediction\nr1,b\nr2,a\n"
    assert json.loads(run("evaluate new bare.csv --drop-missing-target --json")[0])["n_rows"] == 3


def test_each_format_is_exported(run, figures):
    model = gputree.load("model")

    assert run("export model --to sql --dialect duckdb")[0] == model.to_sql("duckdb") + "\n"
    starts = {
        "dot": b"digraph",
        "html": b"<!doctype",
        "png": b"\x89PNG",
        "svg": b"<?xml",
        "pdf": b"%PDF",
    }
    for form, start in (starts | {"onnx": model.to_onnx().SerializeToString()}).items():
        assert run(f"export model -o out.{form}") == ("", "")
        assert Path(f"out.{form}").read_bytes().startswith(start)


def test_info_says_why_cuda_is_not_usable(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)

    assert "cuda: not usable. CuPy cannot be imported" in run("info")[0]


@pytest.mark.emulated
def test_info_finds_a_card(run, cupy):
    assert json.loads(run("info --json")[0])["cuda"]["usable"]
    assert "cuda:0: usable. It ran a kernel" in run("info")[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv", "No such file or directory: 'absent.csv'"),
        ("fit rows.csv -t lable", "--target names the column 'lable'.*Did you mean 'label'"),
        ("fit rows.csv -t amount", "the target is missing .* --drop-missing-target drops"),
        ("fit rows.csv -t label --max-depth 0", "max_depth must be"),
        ("fit rows.csv -t label --set max_dept=2", "no parameter max_dept. Did you mean max_depth"),
        ("fit rows.csv -t label --model c45 --prune cv", "c45 has no parameter prune"),
        ("fit rows.csv -t label --set cp", "--set takes NAME=VALUE"),
        ("fit latin.csv", "--encoding cp1252"),
        ("fit rows.csv --nonsense", "No such option.* See gputree fit --help"),
        ("predict rows.csv rows.csv", "is not a model"),
        ("predict model short.csv", "needs the column 'city'"),
        ("predict model rows.csv --id nobody", "--id names the column 'nobody'"),
        ("export model", "Give --to"),
        ("export model --to sql --probability-of x", "its classes are"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_the_output_whole(run, line, message):
    Path("out").write_text("before")
    Path("latin.csv").write_bytes("a,y\né,1\n".encode("cp1252"))
    Path("short.csv").write_text("amount,day\n1,2020-01-01\n")

    out, err = run(line, "-o", "out", status=2 if "nonsense" in line else 1)

    (error,) = (line for line in err.splitlines() if line.startswith("gputree: error: "))
    assert re.search(message, error)
    assert err.endswith(f"{error}\n")
    assert (out, Path("out").read_text()) == ("", "before")


def test_a_failure_while_writing_leaves_the_output_whole_and_no_input_is_replaced(run, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    before = sorted(Path().iterdir()), Path("model").read_bytes()
    monkeypatch.setattr("os.fsync", fail)

    assert "No space left on device: 'model'" in run("fit rows.csv -t label -o model", status=1)[1]
    assert "would replace the input" in run("predict model rows.csv -o ./rows.csv", status=1)[1]
    assert (sorted(Path().iterdir()), Path("model").read_bytes()) == before


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "gputree", "fit", "--help"]

    done = subprocess.run(command, capture_output=True, text=True, check=True)

    assert "--target" in done.stdout
    assert "click" in done.stderr
    assert "numpy" not in done.stderr


def test_identifiers_are_copied_as_they_were_written(run):
    ids = {"code": [Decimal("1234567890123456789"), Decimal(12)], "day": [date(2020, 1, 2), None]}
    pd.DataFrame({"x": [1, 2], "n": [2**60 + 1, 5], **ids}).to_parquet("f.parquet")
    Path("f.csv").write_text("x,code\n1, a \n2,1.50\n")
    gputree.fit({"x": [1, 2]}, [7, 8]).save("new")

    run("predict new f.csv --id code -o out.tsv")

    assert Path("out.tsv").read_text() == "code\tprediction\n a \t7\n1.50\t8\n"
    assert run("predict new f.parquet --id code --id day --id n")[0].splitlines()[1:] == [
        f"1234567890123456789,2020-01-02,{2**60 + 1},7",
        "12,,5,8",
    ]


def test_odd_paths_are_named_as_they_are(run):
    assert "directory: 'my text=1.csv'" in run("fit", "my text=1.csv", status=1)[1]
    assert "No such file" in run("show ~nobody_at_all", status=1)[1]
    assert "is not a file in a folder" in run("fit rows.csv -o folder/", status=1)[1]


@pytest.mark.parametrize("is_unbuffered", ["", "1"])
def test_a_full_standard_output_is_an_error(run, is_unbuffered):
    command, options = (
        [sys.executable, "-m", "gputree", "show", "model"],
        {"PYTHONUNBUFFERED": is_unbuffered},
    )
    require(Path("/dev/full").exists(), "there is no /dev/full")

    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, env=os.environ | options, check=False
        )

    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
