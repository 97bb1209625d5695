import numpy as np
import pandas as pd
import pytest

import gradfit

RANDOM = np.random.default_rng(0)
X, Y = [1, 2, 4, 5], [2, 4, 7, 7]


def first_cells(result):
    table = str(result).split("\n\n")[1]
    return [line.split("  ")[0] for line in table.splitlines()[2:]]


def test_a_long_category_is_folded_and_numeric_terms_are_always_shown():
    table = {"sku": [f"s{level:03}" for level in range(690)] * 3, "price": RANDOM.uniform(1, 9, 2070)}
    result = gradfit.fit(table | {"y": RANDOM.normal(size=2070)}, "y ~ sku + log(price)")
    assert first_cells(result)[:7] == ["(Intercept)", *(f"sku[s00{level}]" for level in range(1, 6)), "log(price)"]
    assert "684 more levels of sku" in str(result) and "log(price)" in result._repr_html_()


def test_many_short_categories_do_not_crowd_out_a_number():
    table = {f"c{place}": RANDOM.choice([f"k{level}" for level in range(45)], 1500) for place in range(10)}
    result = gradfit.fit(table | {"x": RANDOM.normal(size=1500), "y": RANDOM.normal(size=1500)}, target="y")
    assert "x" in first_cells(result) and "39 more levels of c9" in " ".join(str(result).split())


def test_a_penalized_cost_says_that_it_includes_the_penalty():
    result = gradfit.fit(X, Y, l2=0.5)
    slope = result.coefficients[0]
    cost = np.mean((result.predict(X) - Y) ** 2) / 2 + 0.5 * (slope * np.std(X)) ** 2 / 2
    assert f"half-mse + penalty {cost:.8g}" in str(result)
    assert "penalty" not in str(gradfit.fit(X, Y))


@pytest.mark.parametrize("steps", [3, None], ids=["stopped", "converged"])
def test_a_textbook_run_speaks_of_standard_errors_only_if_asked(steps):
    def speaks(**options):
        printed = str(gradfit.fit(X, Y, learning_rate=0.1, steps=steps, **options)).lower()
        return "standard error" in printed or "std. error" in printed

    assert not speaks()
    assert speaks(std_errors="classical") and speaks(std_errors="hc1")


def test_terms_that_fixed_effects_absorb_are_one_note_and_no_rows():
    frame = pd.DataFrame({"id": np.arange(12) // 3, "x": RANDOM.normal(size=12), "y": RANDOM.normal(size=12)})
    frame = frame.assign(region=frame.id.map(dict(enumerate("abcc"))), size=frame.id**2)
    with pytest.warns(gradfit.GradfitWarning):
        result = gradfit.fit(frame, "y ~ x + region + size | id")
    assert first_cells(result) == ["x"]
    assert "determine 'region[b]', 'region[c]' and 'size'" in str(result)


def test_every_result_prints_as_text_and_shows_as_html():
    table = {"x": X * 2, "y": Y + Y[::-1], "g": list("aaaabbbb")}
    result = gradfit.fit(table, "y ~ x")
    results = [result, result.score(table), result.test("x"), result.anova(), result.effects("x")]
    results += [gradfit.table(result), gradfit.fit(table, "y ~ x", by="g"), gradfit.compare(X, Y, steps=1)]
    for each in results:
        assert repr(each) == str(each) and each.to_dict()
        assert str(each).split()[0] in each._repr_html_()


def test_a_run_with_no_optimum_has_no_error_bound_to_print():
    with pytest.warns(gradfit.GradfitWarning, match="No optimum"):
        printed = str(gradfit.fit(X, [0, 0, 1, 1], loss="logistic", learning_rate=0.1, steps=3))
    assert "Took 3 steps" in printed and "error bound" not in printed


def test_an_offset_is_named_in_the_printout_and_in_a_table():
    table = {"x": X, "y": Y, "years": [1, 3, 2, 2]}
    named, given = (gradfit.fit(table, "y ~ x", loss="poisson", offset=offset) for offset in ("log(years)", X))
    assert "Offset: log(years)" in str(named) and "Offset: an array" in str(given)
    plain = gradfit.fit(table, "y ~ x", loss="poisson")
    assert gradfit.table([named, plain]).to_pandas().loc["Offset"].tolist() == ["log(years)", ""]
    assert "Offset" not in str(plain) + str(gradfit.table(plain))


def test_fits_by_group_name_their_loss():
    printed = str(gradfit.fit({"x": X * 2, "y": Y + Y[::-1], "g": list("aaaabbbb")}, "y ~ x", by="g", loss="poisson"))
    assert printed.startswith("2 poisson fits for y") and "Deviance explained" in printed and "R²" not in printed
