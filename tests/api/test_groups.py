"""`by`: each group's result is that of a fit on its rows alone."""

import json

import numpy as np
import pandas as pd
import pytest
from oracle import Exact

import gradfit
from gradfit import GradfitWarning, InputError
from gradfit.cli.main import run


def shops(sizes=(30, 31, 37, 60, 12, 200), seed=0):
    random = np.random.default_rng(seed)
    shop = np.repeat(np.arange(len(sizes)), sizes)
    a, b, noise = random.normal(size=(3, len(shop)))
    table = {"shop": shop * 3, "a": 1.7e9 + 100 * a, "b": b + a, "w": random.lognormal(size=len(shop))}
    return pd.DataFrame(table | {"y": shop * a - b + shop + noise}).sample(frac=1, random_state=0)


TABLE = shops()


def troubled():
    """Shop 3 is collinear, shop 6 has a constant column, shop 9 is fitted exactly, and shop 99 has two rows."""
    table = pd.concat([TABLE, TABLE.head(2).assign(shop=99)], ignore_index=True).round({"a": 0})
    table["b"] = np.select([table.shop == 3, table.shop == 6], [2 * table.a, 5.0], table.b)
    return table.assign(y=np.where(table.shop == 9, 4 * table.b, table.y))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_the_groups_that_descend_together_match_statsmodels(order, weights):
    import statsmodels.formula.api as smf

    table = TABLE.sort_values("shop") if order == "sorted" else TABLE
    table = table.assign(a=table.a - 1.7e9 + 500)
    fits = gradfit.fit(table, "y ~ a + b", by="shop", weights=weights)
    assert list(fits) == [0, 3, 6, 9, 12, 15] and not fits.groups.apart
    for shop, rows in table.groupby("shop"):
        truth, found = smf.wls("y ~ a + b", rows, weights=rows[weights] if weights else 1.0).fit(), fits[shop]
        expected = np.column_stack([truth.params, truth.bse, truth.tvalues, truth.pvalues, truth.conf_int()])
        np.testing.assert_allclose(found.to_pandas(), expected, rtol=1e-9)
        np.testing.assert_allclose(fits.to_pandas().loc[shop, "coefficient":"upper"], expected, rtol=1e-9)
        np.testing.assert_allclose(found.covariance, truth.cov_params(), rtol=1e-8)
        figures = [found.to_dict()[name] for name in ("r_squared", "adjusted_r_squared", "f_statistic", "aic", "bic")]
        assert figures == pytest.approx([truth.rsquared, truth.rsquared_adj, truth.fvalue, truth.aic, truth.bic])


def test_a_group_s_result_does_all_that_its_own_fit_does():
    rows = TABLE[TABLE.shop == 9]
    found, alone = gradfit.fit(TABLE, "y ~ a + b", by="shop")[9], gradfit.fit(rows, "y ~ a + b")
    units = rows[["a", "b"]].std().to_numpy() / rows.y.std()
    assert np.linalg.norm((found.coefficients - alone.coefficients) * units) <= found.error_bound <= 1e-9
    assert (found.cost, found.test("a = b").f) == pytest.approx((alone.cost, alone.test("a = b").f))
    np.testing.assert_allclose(found.predict(rows, "prediction"), alone.predict(rows, "prediction"), rtol=1e-6)
    np.testing.assert_allclose(found.update(TABLE).coefficients, alone.update(TABLE).coefficients, rtol=1e-7)


@pytest.mark.parametrize(
    "options",
    [{"l2": 0.5}, {"loss": "huber"}, {"std_errors": "hc3"}, {"intercept": False}, {"optimizer": "adam", "steps": 5}],
    ids=str,
)
def test_other_options_apply_within_each_group(options):
    table = TABLE[TABLE.shop < 6].assign(a=lambda table: table.a - 1.7e9)
    fits = gradfit.fit(table, "y ~ a + b", by="shop", **options)
    for shop, rows in table.groupby("shop"):
        alone = gradfit.fit(rows, "y ~ a + b", **options)
        np.testing.assert_allclose(fits[shop].to_pandas(), alone.to_pandas(), rtol=1e-7)
        np.testing.assert_allclose(fits.predict(rows), alone.predict(rows), rtol=1e-7)


def test_a_group_in_trouble_gets_its_reason_and_the_others_go_on():
    with pytest.warns(GradfitWarning, match="1 of 7 groups has no fit"):
        fits = gradfit.fit(troubled(), "y ~ a + b", by="shop")
    assert fits.problems == {
        3: "'b' is collinear with 'a', so its coefficient is 0.",
        6: "'b' is constant, so its coefficient is 0.",
        99: "It has 2 rows, too few for 3 coefficients.",
    }
    assert 99 not in fits and len(fits) == 6 and fits[9].model.quality.exact
    with pytest.raises(KeyError, match="too few"):
        fits[99]
    rows = fits.to_pandas().loc[99]
    assert rows.coefficient.isna().all() and (rows.problem == fits.problems[99]).all()
    assert fits[0].coefficients == pytest.approx(gradfit.fit(troubled().query("shop == 0"), "y ~ a + b").coefficients)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"shop": 1}, "unseen level '1' in 'shop'"),
        ({"shop": None}, "'shop' is missing"),
        ({"shop": 99}, "has no fit. It has 2 rows"),
        ({"shop": 6}, "do not determine it"),
    ],
)
def test_a_row_that_its_group_cannot_predict_is_blank_with_the_reason(row, reason):
    fits = gradfit.fit(troubled(), "y ~ a + b", by="shop")
    with pytest.warns(GradfitWarning, match=reason):
        assert np.isnan(fits.predict({"a": 1.7e9, "b": 1.0} | row)).all()


def test_a_level_that_a_group_lacks_is_not_predicted_as_its_baseline():
    table = TABLE.assign(zone=np.array(["e", "n", "s"])[np.arange(len(TABLE)) % 3]).query("shop > 0 or zone != 'e'")
    fits, rows = gradfit.fit(table, "y ~ b + zone", by="shop"), table[table.shop == 0]
    np.testing.assert_allclose(fits.predict(rows), gradfit.fit(rows, "y ~ b + zone").predict(rows), rtol=1e-9)
    assert np.isnan(fits.predict({"b": 0, "zone": "e", "shop": [0, 3]})).tolist() == [True, False]
    assert "baseline 'zone[e]', so this group's levels are measured against 'zone[s]'" in fits.problems[0]
    assert list(fits.problems) == [0]


def test_a_table_shows_a_term_as_left_out_in_a_group_without_standard_errors():
    table = {"shop": [1, 1, 2, 2, 2], "x": [1, 2, 1, 2, 4], "zone": [*"eeene"], "y": [1, 3, 2, 5, 4]}
    fits = gradfit.fit(table, "y ~ x + zone", by="shop")
    assert str(gradfit.table(fits)).count("left out") == 1


def test_several_columns_make_tuples_and_are_no_features():
    table = TABLE.drop(columns="w").assign(term=np.where(TABLE.b > 0, "High", "Low"))
    fits = gradfit.fit(table, target="y", by=["term", "shop"])
    alone = gradfit.fit(table.query("term == 'Low' and shop == 15"), "y ~ a + b")
    assert fits["Low", 15].terms == ["a", "b"] and ("low", "15") in fits
    assert fits["Low", 15].coefficients == pytest.approx(alone.coefficients)
    assert fits.to_pandas().index.names == ["term_2", "shop"]
    assert fits.to_polars().columns[:4] == ["term_2", "shop", "term", "coefficient"]


@pytest.mark.parametrize("options", [{}, {"keep_summary": True}], ids=str)
def test_saved_groups_are_the_same_groups(options, tmp_path):
    table = troubled().assign(y=lambda table: np.exp(table.y / 10))
    fits = gradfit.fit(table, "log(y) ~ a + b", by="shop", **options)
    fits.save(path := tmp_path / "groups.json")
    loaded = gradfit.load(path)
    assert (str(loaded), loaded.to_dict(), str(loaded[0])) == (str(fits), fits.to_dict(), str(fits[0]))
    np.testing.assert_array_equal(loaded.predict(table), fits.predict(table))
    np.testing.assert_allclose(fits.predict(table.query("shop == 0")), fits[0].predict(table.query("shop == 0")))
    assert ("products" in path.read_text()) == bool(options)
    document = json.loads(path.read_text())
    document["stack"]["squares"].append(1.0)
    document["rows"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        gradfit.load(path)


def test_the_command_line_fits_saves_and_predicts(tmp_path, capsys):
    TABLE.to_csv(data := str(tmp_path / "t.csv"), index=False)
    fits, model = gradfit.fit(TABLE, "y ~ b", by="shop"), str(tmp_path / "m.json")
    assert run(["fit", data, "--formula", "y ~ b", "--by", "shop", "--save", model, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["table"]["coefficient"] == pytest.approx(fits.to_polars()["coefficient"])
    assert run(["predict", model, "--at", "b=0,shop=3"]) == 0
    assert float(capsys.readouterr().out.splitlines()[1].split(",")[2]) == pytest.approx(fits[3].intercept)
    assert run(["score", model, data]) != 0 and "a fit for each group" in capsys.readouterr().err
    assert run(["fit", data, "--target", "y", "--by", "shop", "--anova"]) != 0
    assert "--anova cannot be combined with --by" in capsys.readouterr().err


def test_a_date_or_a_fraction_finds_its_group():
    table = TABLE.assign(day=pd.Timestamp("2024-03-01") + pd.to_timedelta(TABLE.shop, "D"), half=TABLE.shop / 2)
    slope = gradfit.fit(TABLE, "y ~ b", by="shop")[6].coefficients
    assert gradfit.fit(table, "y ~ b", by="day")[pd.Timestamp("2024-03-07")].coefficients == pytest.approx(slope)
    assert gradfit.fit(table, "y ~ b", by="half")[3.0].coefficients == pytest.approx(slope)


def test_labels_stay_text_in_the_printout():
    fits = gradfit.fit(TABLE.assign(shop=np.where(TABLE.shop > 6, "<b>\x1b[31m", "plain")), "y ~ b", by="shop")
    assert "\x1b" not in str(fits) and "<b>" not in fits._repr_html_()


@pytest.mark.parametrize("options", [{"absorb": "w"}, {"folds": 3}, {"holdout": 0.2}, {"l1": "cv"}, {"dask": "local"}])
def test_what_cannot_combine_with_it_is_refused_by_name(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}.* cannot be combined with by"):
        gradfit.fit(TABLE, "y ~ a", by="shop", **options)


def test_it_is_an_error_if_no_group_can_be_fitted():
    with pytest.raises(InputError, match=r"No group can be fitted.*1 row"):
        gradfit.fit(TABLE, "y ~ a", by="w")


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"std_errors": "hc1"}, {"l2": 0.3}, {"l2": 0.3, "penalty_scale": "raw"}], ids=str
)
def test_ridges_robust_errors_and_no_intercept_descend_together(options, intercept, weights, tmp_path):
    table, options = TABLE.assign(a=TABLE.a - 1.7e9 + 50), options | {"intercept": intercept, "weights": weights}
    fits = gradfit.fit(table, "y ~ a + b", by="shop", cost="ssr", **options)
    fits.save(tmp_path / "groups.json")
    assert not fits.groups.apart
    for shop in (0, 12):
        alone = gradfit.fit(table, "y ~ a + b", where=f"shop == {shop}", cost="ssr", **options)
        for found in fits[shop], gradfit.load(tmp_path / "groups.json")[shop]:
            np.testing.assert_allclose(found.to_pandas(), alone.to_pandas(), rtol=1e-8)
            for name in ("cost", "r_squared", "adjusted_r_squared", "f_statistic", "aic", "std_errors", "l2"):
                assert found.to_dict()[name] == pytest.approx(alone.to_dict()[name])
            assert found.notes == alone.notes[1:]
        np.testing.assert_allclose(fits.to_pandas().loc[shop, "coefficient":"upper"], alone.to_pandas(), rtol=1e-8)
        if "l2" not in options:
            np.testing.assert_allclose(fits[shop].covariance, alone.covariance, rtol=1e-7)


SIZES = TABLE.assign(size=(1 + TABLE.shop) * TABLE.w, zone=np.array(["e", "n", "s"])[np.arange(len(TABLE)) % 3])


@pytest.mark.parametrize("options", [{}, {"keep_summary": True}], ids=["together", "apart"])
@pytest.mark.parametrize("formula", ["b ~ size", "b ~ log(size)", "b ~ log(size) + zone"])
def test_a_group_has_its_own_ranges_also_after_an_update(formula, options):
    more = SIZES[SIZES.shop == 15].head(20)
    group, rows = gradfit.fit(SIZES, formula, by="shop", **options)[3], SIZES[SIZES.shop == 3]
    for found, own in (group, rows), (group.update(more), pd.concat([rows, more])):
        alone = gradfit.fit(own, formula)
        effects = found.effects("size").to_pandas()
        assert [effects.index[0], effects.index[-1]] == pytest.approx([own["size"].min(), own["size"].max()])
        np.testing.assert_allclose(effects, alone.effects("size").to_pandas(), rtol=1e-7)
        np.testing.assert_array_equal(found.model.reach, alone.model.reach)
        if "zone" not in formula:
            np.testing.assert_allclose(found.invert(0.1), alone.invert(0.1), rtol=1e-6)


def test_a_row_is_far_outside_by_the_range_of_its_own_group(tmp_path):
    gradfit.fit(SIZES, "b ~ size", by="shop").save(tmp_path / "groups.json")
    with pytest.warns(GradfitWarning, match="^1 of 2 rows lies far outside"):
        gradfit.load(tmp_path / "groups.json").predict({"size": SIZES["size"].max(), "shop": [0, 15]})


def test_the_effects_of_a_category_are_of_the_levels_that_the_group_has():
    table = SIZES.query("shop > 0 or zone != 'e'")
    found, alone = gradfit.fit(table, "y ~ b + zone", by="shop")[0], gradfit.fit(table[table.shop == 0], "y ~ b + zone")
    for column in ("zone", "b"):
        pd.testing.assert_frame_equal(found.effects(column).to_pandas(), alone.effects(column).to_pandas())


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l2", [0, 1e-3])
def test_no_bound_in_the_stack_is_short(intercept, l2):
    draw, shop = np.random.default_rng(1), np.arange(400) // 10
    a = draw.normal(size=400) + 10 ** draw.uniform(-1, 2, 40)[shop]
    b = (a + draw.normal(size=400) * 10 ** draw.uniform(-1.5, 0, 40)[shop]) * 10 ** draw.uniform(-3, 3, 40)[shop]
    table = pd.DataFrame({"shop": shop, "a": a, "b": b, "y": a + draw.normal(size=400), "w": draw.lognormal(size=400)})
    fits = gradfit.fit(table, "y ~ a + b", by="shop", weights="w", intercept=intercept, l2=l2, penalty_scale="raw")
    assert len(fits.groups.stacked) > 10
    for own, rows in table.groupby("shop"):
        exact = Exact(rows[["a", "b"]], rows.y, rows.w, intercept, l2)
        assert exact.error(fits[own].intercept, fits[own].coefficients) <= fits[own].error_bound <= 1e-9


def test_groups_predict_with_the_options_that_one_model_takes():
    table = {"g": [1, 1, 1, 2, 2, 2], "x": [0, 1, 2, 0, 1, 2], "y": [0, 2, 1, 5, 7, 6]}
    assert gradfit.fit(table, "y ~ x", by="g").predict({"g": 2, "x": 1}, compiled=False) == pytest.approx([6])
