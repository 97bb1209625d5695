import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from markdown_it import MarkdownIt
from pytest import approx

import gradfit


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.uniform(1, 9, 60), "b": random.normal(size=60), "g": list("pqr") * 20})
    return frame.assign(y=2 * frame.a + 5 * (frame.g == "q") + random.normal(size=60), w=random.uniform(1, 9, 60))


def test_models_stand_side_by_side_with_their_errors_and_stars(frame):
    found = gradfit.table([gradfit.fit(frame, "y ~ a"), gradfit.fit(frame, "y ~ a + b", std_errors="hc1")]).to_pandas()
    peer = smf.ols("y ~ a + b", frame).fit(cov_type="HC1")
    assert peer.pvalues.a < 0.01 and peer.pvalues.b > 0.1
    cells = [f"{peer.params.a:.3f}***", f"({peer.bse.a:.3f})", f"{peer.params.b:.3f}", f"({peer.bse.b:.3f})"]
    assert found["(2)"].tolist()[:4] == cells and found.loc["b", "(1)"] == ""
    assert found.loc["Standard errors"].tolist() == ["classical", "robust (HC1)"]
    assert found.loc["R²", "(2)"] == f"{peer.rsquared:.3f}" and found.loc["Observations", "(1)"] == "60"


def test_names_stay_text_in_each_format(frame):
    name = r"<b>50%_|\x$"
    found = gradfit.table({"A & B": gradfit.fit(frame.rename(columns={"a": name}), target="y", features=[name])})
    for page in found.to_html(), MarkdownIt().enable("table").render(found.to_markdown()):
        assert "<b>" not in page and "&lt;b&gt;50%_|\\x" in page and "A &amp; B" in page
    assert r"\textless{}b\textgreater{}50\%\_\textbar{}\textbackslash{}x\$ & $" in found.to_latex()
    assert r"A \& B" in found.to_latex() and "^{***}$" in found.to_latex()


def test_the_table_command_takes_models_without_their_summaries(frame, command):
    gradfit.fit(frame, "y ~ a").save("short.json")
    gradfit.fit(frame, "y ~ a + b", l1=0.1).save("lasso.json")
    assert command("table", "short.json", "lasso.json", "--format", "markdown")[1].startswith(
        "| term | short | lasso |"
    )


def test_the_zeros_of_a_lasso_are_counted_and_not_listed(frame):
    printed = str(gradfit.fit(frame, "y ~ a + b + w", l1=1))
    assert "2 of 3 terms are 0" in printed and "\nb " not in printed and "\na " in printed


def test_the_printed_table_warns_when_its_rounding_would_show():
    years = np.arange(1950.0, 2020)
    y = ((years - 1985) / 10) ** 3 + np.random.default_rng(1).normal(size=70)
    assert "rounded coefficients" in str(gradfit.fit(years, y, degree=3))
    assert "rounded coefficients" not in str(gradfit.fit(years - 1985, y, degree=3)) + str(gradfit.fit(years, y))


@pytest.mark.parametrize("formula", ["y ~ a + g", "y ~ log(a)*g", "y ~ a + a:g"])
def test_a_number_and_a_category_are_drawn_as_a_line_for_each_level(frame, formula):
    result = gradfit.fit(frame, formula)
    (axes,) = result.plot(panels="fit").axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == list("pqr")
    for level, line, dots in zip("pqr", axes.lines, axes.collections, strict=True):
        assert line.get_ydata() == approx(result.predict({"a": line.get_xdata(), "g": level}))
        assert dots.get_offsets().data == approx(frame[frame.g == level][["a", "y"]].to_numpy())


def test_a_plot_of_one_feature_has_its_equation_and_band(frame):
    peer, (axes,) = smf.ols("y ~ a", frame).fit(), gradfit.fit(frame, "y ~ a").plot(panels="fit").axes
    assert axes.get_legend().get_texts()[0].get_text().startswith("y = {:.4g} + {:.4g} a".format(*peer.params))
    x, ends = axes.collections[1].get_paths()[0].vertices.T
    assert np.abs(peer.get_prediction(pd.DataFrame({"a": x})).conf_int() - ends[:, None]).min(axis=1).max() < 1e-9


def test_weighted_residuals_are_drawn_weighted(frame):
    (axes,) = gradfit.fit(frame, "y ~ a", weights="w").plot(panels="residuals").axes
    assert axes.collections[0].get_offsets().data[:, 1] == approx(smf.wls("y ~ a", frame, weights=frame.w).fit().wresid)


def test_the_effects_panel_has_a_plot_for_each_column(frame):
    result = gradfit.fit(frame, "y ~ a + g")
    by_a, by_g = result.plot(panels="effects").axes
    assert by_a.lines[0].get_ydata()[[0, -1]] == approx(result.effects("a")["prediction"][[0, -1]])
    assert by_g.lines[0].get_xdata() == approx(result.predict({"a": frame.a.mean(), "g": list("pqr")}))


def test_models_that_are_given_one_by_one_are_asked_for_in_a_list():
    result = gradfit.fit([1, 2, 4], [2, 4, 7])
    with pytest.raises(gradfit.InputError, match="in a list"):
        gradfit.table(result, result)


def test_held_out_scores_stand_in_the_table_and_r_squared_is_not_compared_across_targets(frame):
    frame = frame.assign(y=frame.y + 9)
    results = [gradfit.fit(frame, formula, holdout=20, folds=3) for formula in ("y ~ a", "log(y) ~ a")]
    found, last = gradfit.table(results), frame[40:]
    misses = last.y - np.exp(smf.ols("np.log(y) ~ a", frame[:40]).fit().predict(last))
    cells = found.to_pandas()["(2)"]
    assert cells["Holdout R² of y"] == f"{1 - (misses**2).mean() / last.y.var(ddof=0):.3f}"
    assert cells["Holdout RMSE of y"] == f"{np.sqrt((misses**2).mean()):.4g}"
    assert cells["3-fold R² of y"] == f"{results[1].to_dict()['cross_validation']['r_squared']:.3f}"
    assert "across different targets" in " ".join(str(found).split())
    assert "different targets" not in str(gradfit.table(results[:1] * 2))


def labels(found):
    """Down to the facts, and without the rows of the standard errors."""
    names = found["term"]
    return [name for name in names[: names.index("Target")] if name]


@pytest.fixture(scope="module")
def pair(frame):
    return [gradfit.fit(frame, "y ~ a"), gradfit.fit(frame, "y ~ a*g + b")]


def test_keep_sets_the_order_and_a_hidden_category_is_one_row(pair, frame):
    found = gradfit.table(pair, keep=["b", "Intercept", "a:g"])
    assert labels(found) == ["b", "(Intercept)", "a:g[q]", "a:g[r]", "g"]
    assert found.to_pandas().loc["g"].tolist() == ["", "included"]
    assert found["(2)"][0].startswith(f"{smf.ols('y ~ a*g + b', frame).fit().params.b:.3f}")


def test_dropping_a_category_leaves_its_interactions_and_dropping_a_level_leaves_the_others(pair, frame):
    assert labels(gradfit.table(pair, drop="C(g), b")) == ["a", "a:g[q]", "a:g[r]", "(Intercept)", "g"]
    assert labels(gradfit.table(pair, keep="g,a:g", drop=["g[q]", "a:g"])) == ["g[r]", "a:g"]
    absorbed = gradfit.table([*pair, gradfit.fit(frame, "y ~ a | g")], keep="a").to_pandas()
    assert absorbed.loc["g"].tolist() == ["", "included", "included"]


def test_a_new_name_serves_in_levels_products_and_facts(pair, frame):
    found = gradfit.table(pair, rename={"a": "Area & lot", "g": "Group", "g[r]": "Rural", "y": "Price"}, drop="b")
    assert set(labels(found)) == {"Area & lot", "Group[q]", "Rural", "(Intercept)"} | {
        f"Area & lot:Group[{level}]" for level in "qr"
    }
    assert found.to_pandas().loc["Target", "(1)"] == "Price" and r"Area \& lot &" in found.to_latex()
    shared = gradfit.table([pair[0], gradfit.fit(frame, "y ~ log(a)")], rename={"a": "Size", "log(a)": "Size"})
    assert labels(shared) == ["Size", "(Intercept)"] and shared["(1)"][0] and shared["(2)"][0]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"keep": "g[z]"}, r"keep names 'g\[z\]', which no model has. Did you mean"),
        ({"drop": "w"}, "drop names 'w'"),
        ({"rename": {"w": "Weight"}}, "rename names 'w'"),
        ({"rename": {"a": "b"}}, "two terms of one model the name 'b'"),
        ({"rename": "a"}, "a new name for each old one"),
        ({"rename": {"a": ""}}, "a new name for each old one"),
        ({"keep": [None]}, "keep must be text"),
    ],
)
def test_a_choice_of_terms_that_cannot_be_met_is_refused(pair, options, reason):
    with pytest.raises(gradfit.InputError, match=reason):
        gradfit.table(pair, **options)


def test_the_table_command_chooses_and_renames_terms(pair, command):
    pair[1].save("long.json")
    printed = command(
        "table", "long.json", "--keep", "b,a", "--keep", "g", "--drop", "g", "--rename", "a=Area", "--json"
    )
    assert labels(json.loads(printed[1])) == ["b", "Area", "g", "Area:g"]
