import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy.special import expit

import gradfit
from gradfit.cli.main import run

DRAW = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": DRAW.normal(size=300), "size": DRAW.lognormal(size=300), "g": DRAW.choice(list("abc"), 300)})
TABLE["n"] = DRAW.poisson(np.exp(TABLE.x / 2 - (TABLE.g == "b") / 2))
TABLE["y"] = (TABLE.n > 0) * 1


@pytest.mark.parametrize(("loss", "target", "peer"), [("logistic", "y", smf.logit), ("poisson", "n", smf.poisson)])
def test_effects_of_numbers_match_statsmodels(loss, target, peer):
    result = gradfit.fit(TABLE, f"{target} ~ x + size", loss=loss, std_errors="classical")
    truth = peer(f"{target} ~ x + size", TABLE).fit(disp=0, tol=1e-13).get_margeff()
    expected = np.column_stack([truth.margeff, truth.margeff_se, truth.conf_int()])
    for data in (TABLE, TABLE[["x", "size"]].to_numpy()):
        np.testing.assert_allclose(result.marginal_effects(data).to_pandas(), expected, rtol=1e-6)


def test_effects_follow_powers_logarithms_interactions_and_levels():
    result = gradfit.fit(TABLE, "y ~ x + x^2 + log(size) + g + g:x", loss="logistic")
    x, size, b, c = TABLE.x, TABLE["size"], TABLE.g == "b", TABLE.g == "c"

    def by_hand(t):
        def probability(b, c):
            return expit(
                t[0] + t[1] * x + t[2] * x**2 + t[3] * np.log(size) + (t[4] + t[6] * x) * b + (t[5] + t[7] * x) * c
            )

        slope = probability(b, c) * (1 - probability(b, c))
        effects = slope * (t[1] + 2 * t[2] * x + t[6] * b + t[7] * c), slope * t[3] / size
        return np.mean([*effects, probability(1, 0) - probability(0, 0), probability(0, 1) - probability(0, 0)], axis=1)

    theta, found = result.to_pandas().coefficient.to_numpy(), result.marginal_effects(TABLE.drop(columns="y"))
    jacobian = np.array([by_hand(theta + step) - by_hand(theta - step) for step in 1e-6 * np.eye(8)]).T / 2e-6
    assert found["term"] == ["x", "size", "g[b]", "g[c]"]
    assert found["effect"] == approx(by_hand(theta), rel=1e-6)
    assert found["std_error"] == approx(np.diag(jacobian @ result.covariance @ jacobian.T) ** 0.5, rel=1e-6)


def test_in_least_squares_they_are_the_coefficients():
    result = gradfit.fit(TABLE, "n ~ x + g")
    expected = result.to_pandas().iloc[1:][["coefficient", "std_error", "lower", "upper"]]
    np.testing.assert_allclose(result.marginal_effects(TABLE).to_pandas(), expected, rtol=1e-6)


def test_a_step_has_no_effect_per_unit_and_a_blank_row_is_not_averaged():
    result = gradfit.fit(TABLE, "y ~ x + I(size > 1) + g", loss="logistic")
    with pytest.warns(gradfit.GradfitWarning) as caught:
        found = result.marginal_effects(pd.concat([TABLE, TABLE.head(3).assign(g="new")]))
    assert ["could not be predicted" in str(w.message) or "No effect for 'size'" in str(w.message) for w in caught] == [
        True
    ] * 2
    assert found["effect"] == approx(result.marginal_effects(TABLE)["effect"]) and "300 rows" in str(found)


def test_the_command_takes_the_offset_from_the_table(tmp_path, capsys):
    TABLE.to_csv(data := str(tmp_path / "t.csv"), index=False)
    result = gradfit.fit(data, "n ~ x", loss="poisson", offset="log(size)", keep_summary=True)
    result.save(model := str(tmp_path / "m.json"))
    assert run(["marginal-effects", model, data, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["effect"] == approx(result.coefficients * TABLE.n.mean())


def test_a_filled_gap_has_the_effect_of_the_value_that_fills_it():
    draw = np.random.default_rng(0)
    x = draw.normal(2, 1, 80)
    table = {"x": np.where(np.arange(80) < 20, np.nan, x), "y": x**2 + draw.normal(size=80)}
    result = gradfit.fit(table, "y ~ x + x^2", missing="fill")
    slopes = result.to_dict()["coefficients"]
    assert result.marginal_effects(table)["effect"] == pytest.approx([slopes["x"] + 2 * slopes["x^2"] * x[20:].mean()])
