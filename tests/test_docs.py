"""The manual is true. With GPUTREE_REWRITE_DOCS set, outputs and the API page are written anew."""

import inspect
import os
import re
import shlex
import tomllib

import pytest

import gputree
from gputree.cli import main
from gputree.estimators.glossary import PARAMETERS
from tests import zoo
from tests.manual.api_page import MODEL_OF, RESULTS, api_page, members
from tests.manual.pages import PAGES, ROOT, anchors, examples, links, read
from tests.support import installed


def assert_page_is(page, text):
    if os.environ.get("GPUTREE_REWRITE_DOCS"):
        (ROOT / page).write_text(text, "utf-8")
    assert read(page).splitlines() == text.splitlines(), "See 'The manual' in contributing.md."


def run_commands(script):
    """Only gputree's. The others install, start servers or run these tests."""
    for line in script.replace("\\\n", "").splitlines():
        if line.startswith("gputree "):
            with pytest.raises(SystemExit) as stop:
                main(shlex.split(line, comments=True)[1:])
            assert stop.value.code == 0, line


@pytest.mark.parametrize("page", [page for page in PAGES if "```" in read(page)])
@pytest.mark.filterwarnings(
    "ignore::gputree.BackendFallbackWarning", "ignore::PendingDeprecationWarning"
)
def test_examples_run_and_print_what_is_shown(page, capsys, monkeypatch, tmp_path, figures):
    monkeypatch.chdir(tmp_path)
    text, names, outputs = read(page), {}, []
    if "import onnxruntime" in text:
        installed("onnxruntime")

    for language, code, shown in examples(text):
        if language == "python":
            exec(code, names)
        else:
            run_commands(code)
        outputs.append((shown, capsys.readouterr().out))

    for shown, printed in reversed(outputs):
        if shown:
            text = text[: shown.start] + printed + text[shown.stop :]
    assert_page_is(page, text)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        return target.exists() and (not anchor or anchor in anchors(read(target)))

    assert [link for link in links(read(page)) if not leads_somewhere(link)] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {"README.md"} <= set(links(read("README.md")))


def test_the_extras_and_tasks_that_are_named_exist():
    text = "\n".join(map(read, PAGES))
    extras = re.findall(r'"(?:\.|gputree)\[([\w,]+)]', text) + re.findall(r"extra\s`(\w+)`", text)
    tasks = set(re.findall(r"ci/run\.py (\w+)", text))

    known = tomllib.loads(read("pyproject.toml"))["project"]["optional-dependencies"]
    assert {"plot", "dask"} <= set(",".join(extras).split(",")) <= known.keys()
    assert {"test"} <= tasks <= set(re.findall(r"^def (\w+)", read("ci/run.py"), re.MULTILINE))


def test_the_api_page_is_that_of_the_code():
    assert_page_is("docs/api.md", api_page())


def test_the_api_page_has_every_public_name_and_parameter():
    page = read("docs/api.md")
    taken = {name for kind in MODEL_OF for name in kind().get_params()}

    assert [name for name in gputree.__all__ if not re.search(rf"[`.]{name}[`(]", page)] == []
    assert sorted(name for terms in PARAMETERS.values() for name in terms) == sorted(taken)
    for name in inspect.signature(gputree.fit).parameters:
        assert re.search(rf"^\| `\**{name}` \|", page, re.MULTILINE), name


@pytest.mark.parametrize("kind", MODEL_OF)
def test_help_lists_the_attributes_that_a_fit_leaves(kind):
    wishes = {"prune": "cv", "oob_score": True, "trials": 2, "n_estimators": 30, "max_depth": 2}
    options = {name: value for name, value in wishes.items() if name in kind().get_params()}
    y = "level" if kind.__name__.endswith("Regressor") else "label"
    options |= {"model": MODEL_OF[kind], "ignore": zoo.TARGETS, "drop_missing_target": True}

    model = gputree.fit(zoo.table()[:200], y, **options)

    listed = re.findall(r"^\w+_$", kind.__doc__, re.MULTILINE)
    assert type(model) is kind
    assert set(listed) == {name for name in vars(model) if re.fullmatch(r"[^_].*_", name)}


def test_each_result_names_its_fields():
    model, rows = zoo.fitted("cart"), zoo.table()
    audit, forest = model.audit(rows), gputree.fit([[0], [1]] * 9, [0, 1] * 9, model="forest")
    results = [model.evaluate(rows), model.explain(rows[:1])[0], model.to_rules()[0]]
    results += [model.shap_values(rows[:1]), forest.oob_importances([[0], [1]] * 9, [0, 1] * 9)]
    results += [audit, audit.candidates[0], audit.cuts("amount")]

    assert tuple(map(type, results)) == RESULTS
    for result in results:
        fields = {name for name in dir(result) if name[0] != "_"} - {*dir(tuple)}
        named = set(re.findall(r"\w+", " ".join(re.findall("`.*?`", type(result).__doc__))))
        assert fields - members(type(result)).keys() <= named
