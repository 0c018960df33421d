"""Plots, DOT and pages, as matplotlib, Graphviz and a browser draw them."""

import json
import shutil
import subprocess
import sys
from itertools import combinations, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from gputree.explain.words import printable
from tests import zoo
from tests.support import require


def assert_tidy(ax):
    """No two texts or boxes meet, and all are within the figure."""
    from matplotlib.transforms import Bbox

    ax.figure.canvas.draw()
    texts = [text.get_window_extent() for text in ax.texts]
    shapes = [path.get_extents(ax.transData) for path in ax.collections[0].get_paths()]
    boxes = [shape for shape in shapes if shape.height > 2 * min(t.height for t in texts)]
    assert boxes
    for group in texts, boxes:
        assert not any(one.overlaps(other) for one, other in combinations(group, 2))
        assert all(ax.figure.bbox.contains(*corner) for own in group for corner in own.corners())
    for text in texts:  # wholly in a box, or clear of them all
        assert all(box.count_contains(text.corners()) == 4 for box in boxes if box.overlaps(text))
    for line in ax.lines:  # no link runs through a box or a text
        path = line.get_transform().transform_path(line.get_path())
        for start, stop in pairwise(path.vertices):
            way = Bbox([np.minimum(start, stop), np.maximum(start, stop)])
            assert np.isnan(way.extents).any() or not way.count_overlaps(
                [own.padded(-1) for own in (*boxes, *texts)]
            )
    return boxes


@pytest.mark.parametrize("y", ["label", "level"])
def test_fifty_leaves_do_not_overlap(figures, y):
    rows = zoo.table()

    ax = gputree.fit(rows.drop(columns=zoo.TARGETS), rows[y], max_leaf_nodes=50).plot()

    assert len(assert_tidy(ax)) == 99


@pytest.mark.parametrize("kind", ["stump", "both", "c50", "rules", "graph"])
def test_other_kinds_do_not_overlap(figures, kind):
    assert_tidy(zoo.fitted(kind).plot(max_depth=5))


def test_a_graph_is_drawn_with_each_node_once(figures):
    tree, ax = zoo.fitted("graph").tree_, zoo.fitted("graph").plot(max_depth=None)

    assert tree.shared_nodes()
    assert len(assert_tidy(ax)) == tree.node_count
    assert sum(line.get_marker() == "v" for line in ax.lines) == len(tree.shared_nodes())


def test_a_tree_is_scaled_to_given_axes_and_a_huge_one_is_refused(figures):
    ax = figures.subplots(figsize=(9, 6), dpi=200)[1]

    assert zoo.fitted("cart").plot(max_depth=2, ax=ax) is ax
    assert len(assert_tidy(ax)) == 7
    with pytest.raises(ValueError, match="A plot holds 2,000 nodes, not 3,999"):
        gputree.fit(np.arange(2000.0)[:, None], np.arange(2000) / 3).plot(max_depth=None)


def test_hostile_text_is_drawn_as_it_is(figures):
    from gputree.explain.canvas import verbatim

    require(len(verbatim()["fontfamily"]) > 1, "no font has Chinese characters")
    X, y = zoo.hostile_table()
    model = gputree.fit(X, y, max_depth=2)
    charts = [model.plot_importances(), model.evaluate(X, y).plot(), model.audit(X, y).plot(4)]

    assert_tidy(tree := model.plot())
    for ax in charts:
        ax.figure.canvas.draw()  # which would fail on the TeX, and warn of a missing glyph
    assert {"$x^{$ and $\\frac$", "名前 имя", "two\\nlines"} <= {t.get_text() for t in tree.texts}


def test_charts_draw_the_models_own_numbers(figures):
    rows = zoo.table()
    pruned = gputree.fit(rows[["amount", "day", "size", "label"]], "label", prune="cv", cv=3)
    boosted, audit = zoo.fitted("boosting"), pruned.audit(rows)
    found = zoo.fitted("forest").oob_importances(rows)

    assert_array_equal(pruned.plot_pruning().lines[1].get_ydata(), pruned.cv_table_["xerror"])
    assert_array_equal(boosted.plot_loss().lines[0].get_ydata(), -boosted.train_score_)
    for ax, sizes in (
        (boosted.plot_importances(top=3), boosted.feature_importances_),
        (found.plot(3), found.importances_mean),
    ):
        assert_allclose([bar.get_width() for bar in ax.patches], np.sort(sizes)[-3:])
    counts = [int(text.get_text()) for text in pruned.evaluate(rows).plot().texts]
    assert counts == pruned.evaluate(rows).confusion_matrix.ravel().tolist()
    for column in "amount", "day", "size":
        assert_array_equal(audit.plot(column).lines[0].get_ydata(), audit.cuts(column).impurities)
        figures.gcf().canvas.draw()
    with pytest.raises(ValueError, match="Fit with prune="):
        zoo.fitted("cart").plot_pruning()


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    for name in "canvas", "drawing":
        monkeypatch.delitem(sys.modules, f"gputree.explain.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)

    with pytest.raises(ModuleNotFoundError, match="extra 'plot'"):
        zoo.fitted("stump").plot()


def drawn_by_graphviz(source):
    require(shutil.which("dot"), "Graphviz is not installed")
    done = subprocess.run(["dot", "-Tjson"], input=source.encode(), capture_output=True, check=True)
    return json.loads(done.stdout)


@pytest.mark.parametrize("kind", ["cart of numbers", "surrogates", "c50", "graph"])
def test_graphviz_finds_every_node_and_link(kind):
    tree, drawn = zoo.fitted(kind).tree_, drawn_by_graphviz(zoo.fitted(kind).to_dot())

    names = [int(own["name"]) for own in drawn["objects"]]
    assert sorted(names) == list(range(tree.node_count))
    assert sorted(names[edge["head"]] for edge in drawn["edges"]) == sorted(tree.children)


def test_graphviz_draws_hostile_text_as_it_is():
    drawn = drawn_by_graphviz(gputree.fit(*zoo.hostile_table(), max_depth=7).to_dot())

    texts = {step.get("text") for own in drawn["objects"] for step in own["_ldraw_"]}
    assert texts >= set(map(printable, zoo.HOSTILE))


@pytest.fixture(scope="module")
def page():
    from playwright.sync_api import sync_playwright

    require(program := shutil.which("chromium"), "Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser.new_page(offline=True)
        browser.close()


def test_a_notebook_shows_a_tree_that_folds(page):
    model = zoo.fitted("cart of numbers")
    page.set_content(model._repr_mimebundle_()["text/html"])
    lines = page.locator("[title^=node]:visible")

    assert page.locator("[title^=node]").count() == model.tree_.node_count
    assert lines.count() == (model.tree_.depth <= 3).sum()
    page.locator("summary").first.click()
    assert lines.all_inner_texts() == [str(model).splitlines()[1].replace("(", "").replace(")", "")]


def test_hostile_text_stays_text_in_a_browser(page):
    page.set_content(gputree.fit(*zoo.hostile_table()).to_html())

    assert page.title() == ""
    assert page.locator("script, img").count() == 0
    assert all(printable(words) in page.text_content(".gputree") for words in zoo.HOSTILE)


@pytest.mark.parametrize("kind", ["rules", "graph", "trials", "boosting"])
def test_a_browser_gets_each_link_of_the_first_trees(page, kind):
    trees = zoo.fitted(kind)._fitted().trees[:3]
    page.set_content(zoo.fitted(kind)._repr_html_())

    expected = trees[0].n_leaves if kind == "rules" else sum(len(t.children) + 1 for t in trees)
    assert page.locator(".gputree [title^=node]").count() == expected


def test_a_deep_chain_is_cut_for_a_page_and_an_unfitted_model_is_scikit_learns():
    chain = gputree.fit(np.arange(900.0)[:, None], np.arange(900) % 2)

    assert "Cut at depth 200" in chain.to_html()
    with pytest.raises(ValueError, match="A page holds 200 levels"):
        chain.to_html(max_depth=None)
    assert "sk-" in gputree.DecisionTreeClassifier()._repr_mimebundle_()["text/html"]
