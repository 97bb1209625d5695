"""`absorb` as users meet it: formulas, errors, effects, predictions, files and refusals."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from panels import careers, on_dummies

import gradfit
from gradfit import GradfitWarning, InputError
from gradfit.cli.main import run

FORMULA = "y ~ a + b | worker + firm + year"
TABLE = careers().assign(state=lambda table: table.firm // 2)


@pytest.fixture(scope="module")
def result():
    return gradfit.fit(TABLE, FORMULA)


# From pyfixest 0.60, with its default small-sample factors and fixef_tol=1e-13.
@pytest.mark.parametrize(
    ("effects", "options", "errors"),
    [
        ("worker", {"std_errors": "hc1"}, [0.0444175780248002, 0.09707893749064538]),
        ("worker", {"cluster": "worker"}, [0.04063828744748347, 0.0982510514316447]),
        ("worker", {"cluster": "state"}, [0.051148298582544084, 0.15257399873385188]),
        ("worker + firm + year", {"std_errors": "hc1"}, [0.08516906246406712, 0.09334544783076805]),
        ("worker + firm + year", {"cluster": "worker"}, [0.07944019662219816, 0.09158545313635104]),
        ("worker + firm + year", {"cluster": "state"}, [0.05294636703041145, 0.12504405804481003]),
        ("worker + firm + year", {"cluster": ["worker", "firm"]}, [0.06228933790812406, 0.10219556354987275]),
        ("worker + firm + year", {"std_errors": "hc1", "weights": "w"}, [0.09122653150219198, 0.09569973717882414]),
        ("worker + firm:year", {"cluster": "state", "weights": "w"}, [0.06472700611102085, 0.15312254148557433]),
        ("worker + firm^year", {"cluster": "worker,firm", "weights": "w"}, [0.07220413876910779, 0.1262609554831432]),
    ],
)
def test_robust_and_clustered_errors_match_pyfixest(effects, options, errors):
    found = gradfit.fit(TABLE, f"y ~ a + b | {effects}", **options)
    np.testing.assert_allclose(found.model.inference.std_errors[1:], errors, rtol=1e-9)


def test_newey_west_errors_and_the_criteria_are_those_of_the_dummies():
    import statsmodels.formula.api as smf

    model = smf.ols("y ~ a + b + C(firm) + C(year)", TABLE)
    truth = model.fit(cov_type="HAC", cov_kwds={"maxlags": 3, "use_correction": True})
    found = gradfit.fit(
        TABLE.reset_index(names="row"), "y ~ a + b | firm + year", std_errors="hac", lags=3, time="row"
    ).model.inference
    np.testing.assert_allclose(found.std_errors[1:], truth.bse[["a", "b"]], rtol=1e-9)
    assert (found.aic, found.bic, found.adjusted_r_squared) == pytest.approx((truth.aic, truth.bic, truth.rsquared_adj))


def test_tests_the_analysis_of_variance_and_the_covariance_are_those_of_the_dummies():
    import statsmodels.formula.api as smf
    from statsmodels.stats.anova import anova_lm

    truth, found = smf.ols("y ~ a + b + C(firm)", TABLE).fit(), gradfit.fit(TABLE, "y ~ a + b | firm")
    assert found.test("a + 2*b = 0.5").f == pytest.approx(truth.f_test("a + 2*b = 0.5").fvalue)
    np.testing.assert_allclose(found.covariance, truth.cov_params().loc[["a", "b"], ["a", "b"]], rtol=1e-9)
    np.testing.assert_allclose(found.anova()["sum_squares"], anova_lm(truth, typ=2).sum_sq[["a", "b"]], rtol=1e-9)
    np.testing.assert_allclose(found.to_pandas().p, truth.pvalues[["a", "b"]], rtol=1e-7)


def test_a_table_of_models_names_the_effects(result):
    rows = gradfit.table([gradfit.fit(TABLE, "y ~ a + b"), result]).to_pandas()
    assert rows.loc["Fixed effects"].tolist() == ["", "worker, firm, year"]
    assert rows.loc["Within R²"].tolist() == ["", "0.495"]


def test_the_effects_are_the_dummies_coefficients_with_the_first_key_holding_the_intercept():
    import statsmodels.formula.api as smf

    truth = smf.ols("y ~ 0 + C(year) + C(firm) + a", TABLE).fit().params
    effects = gradfit.fit(TABLE, "y ~ a | year + firm").fixed_effects
    assert effects["year"] == pytest.approx({year: truth[f"C(year)[{year}]"] for year in range(2000, 2006)})
    assert effects["firm"] == pytest.approx({firm: truth.get(f"C(firm)[T.{firm}]", 0) for firm in range(20)})


def _named(table):
    return table.assign(
        worker="w" + table.worker.astype(str), firm=("Firm " + table.firm.astype(str)).astype("category")
    )


FORMS = {
    "labels": _named,
    "polars": lambda table: pl.from_pandas(_named(table)),
    "dict": lambda table: table.to_dict("list"),
    "long ids": lambda table: table.assign(worker=table.worker + 10**18),
    "sparse ids": lambda table: table.assign(worker=table.worker * 10**9 - 7, firm=table.firm.astype("int8")),
    "fractions": lambda table: table.assign(firm=table.firm / 4),
    "dates": lambda table: table.assign(year=pd.to_datetime(table.year.astype(str), format="%Y")),
    "unused text": lambda table: table.assign(note="none"),
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_table_gives_the_same_fit_and_predictions(form, result, tmp_path):
    table = FORMS[form](TABLE)
    found = gradfit.fit(table, FORMULA)
    np.testing.assert_allclose(found.coefficients, result.coefficients, rtol=1e-11)
    pd.DataFrame(table.to_pandas() if form == "polars" else table).to_csv(path := tmp_path / "t.csv", index=False)
    from_file = gradfit.fit(path, FORMULA)
    assert list(from_file.fixed_effects["worker"]) == list(found.fixed_effects["worker"])
    for predictions in (found.predict(table), found.predict(path), from_file.predict(table)):
        np.testing.assert_allclose(np.sort(predictions), np.sort(result.predict(TABLE)), atol=1e-9)


def test_the_option_takes_the_absorbed_columns_out_of_the_default_features(result):
    table = TABLE[["worker", "firm", "year", "a", "b", "y"]].rename(columns={"firm": "firm: name"})
    for absorb in (["worker", "firm: name", "year"], "worker,firm: name,year", "C(worker) + `firm: name` + year"):
        assert gradfit.fit(table, target="y", absorb=absorb).coefficients == pytest.approx(result.coefficients)


def test_categories_interactions_and_a_transformed_target_go_with_it():
    table = TABLE.assign(zone=np.array(["n", "s", "e"])[np.arange(len(TABLE)) % 3], pay=np.exp(TABLE.y / 10))
    found = gradfit.fit(table, "log(pay) ~ zone + a:year | worker + year")
    plain = table.assign(n=table.zone == "n", s=table.zone == "s", ay=table.a * table.year, y=table.y / 10)
    truth = on_dummies(plain, ["n", "s", "ay"], ["worker", "year"])
    assert found.terms == ["zone[n]", "zone[s]", "a:year"]
    np.testing.assert_allclose(found.coefficients, truth.slopes, rtol=1e-9)
    np.testing.assert_allclose(found.predict(table), np.exp(truth.fitted), rtol=1e-9)


def test_effects_alone_are_a_model():
    found = gradfit.fit(TABLE, "y ~ 1 | firm")
    assert found.fixed_effects["firm"] == pytest.approx(TABLE.groupby("firm").y.mean().to_dict())
    assert found.predict({"firm": 3}) == pytest.approx(TABLE.y[TABLE.firm == 3].mean())
    assert "firm (20 levels)" in str(found)


def test_rows_with_gaps_or_outside_where_are_dropped_and_counted():
    table = TABLE.assign(firm=TABLE.firm.where(TABLE.index % 50 > 0), a=TABLE.a.where(TABLE.index % 41 > 0))
    found = gradfit.fit(table, "y ~ a + b | firm + year", where="year > 2000")
    kept = table.dropna().query("year > 2000")
    assert (found.rows_read, found.rows_used) == (len(table), len(kept))
    np.testing.assert_allclose(found.coefficients, on_dummies(kept, ["a", "b"], ["firm", "year"]).slopes, rtol=1e-9)
    assert any("gaps in 'firm'" in note.message for note in found.notes)


def test_words_that_differ_in_letter_case_are_one_level_but_ids_are_not():
    names = np.array(["Texas", "TEXAS", "Ohio", "a1", "A1"])[np.arange(len(TABLE)) % 5]
    found = gradfit.fit(TABLE.assign(place=names), "y ~ a | place")
    assert len(found.fixed_effects["place"]) == 4
    assert np.isfinite(found.predict({"a": [0, 0], "place": ["texas", "OHIO"]})).all()


def test_a_new_level_predicts_a_blank_with_its_reason_or_the_average(result):
    row = {"a": 1.0, "b": 0.0, "worker": 999, "firm": 3, "year": 2001}
    with pytest.warns(GradfitWarning, match="unseen level '999' in 'worker'"):
        assert np.isnan(result.predict(row)).all()
    with pytest.warns(GradfitWarning, match="'firm' is missing"):
        assert np.isnan(result.predict(row | {"worker": 1, "firm": None})).all()
    others = result.predict(TABLE.assign(a=1.0, b=0.0, firm=3, year=2001))
    assert result.predict(row, unseen="average") == pytest.approx(others.mean())


def test_levels_from_unconnected_components_predict_a_blank():
    table = pd.concat([TABLE, TABLE.assign(worker=TABLE.worker + 1000, firm=TABLE.firm + 100)])
    found = gradfit.fit(table, "y ~ a | firm + worker")
    with pytest.warns(GradfitWarning, match="no training rows connect its levels of 'firm' and 'worker'"):
        values = found.predict({"a": 0, "worker": [1, 1001, 1], "firm": [5, 105, 105]})
    assert values[0] == pytest.approx(values[1]) and np.isnan(values[2])
    assert "2 connected components" in str(found)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_new_level_s_average_is_over_its_own_component_whatever_the_names(sign, tmp_path):
    other = TABLE.assign(worker=TABLE.worker + 1000, firm=TABLE.firm + 100, y=3 * TABLE.y + 9)
    table = pd.concat([TABLE, other]).assign(firm=lambda table: sign * table.firm)
    gradfit.fit(table, "y ~ a | worker + firm + year").save(path := tmp_path / "model.json")
    found, second, fixed = gradfit.load(path), table[table.worker >= 1000], {"a": 0.0, "year": 2001}
    rows = {"worker": [-1, 1001, -1], "firm": [sign * 105, 999, 999]}
    peers = second.assign(firm=sign * 105), second.assign(worker=1001), table
    expected = [found.predict(own.assign(**fixed)).mean() for own in peers]
    np.testing.assert_allclose(found.predict(fixed | rows, unseen="average"), expected, rtol=1e-9)
    with pytest.warns(GradfitWarning, match="no training rows connect"):
        assert np.isnan(found.predict({"a": 0, "worker": 1, "firm": sign * 105, "year": 1900}, unseen="average")).all()


def test_a_new_level_of_a_combination_takes_the_average_of_its_own_year():
    found, rows = gradfit.fit(TABLE, "y ~ a | firm:year + year"), TABLE[TABLE.year == 2001].assign(a=0.0)
    expected = np.nanmean(found.predict(rows))
    assert found.predict({"a": 0, "firm": 999, "year": 2001}, unseen="average") == pytest.approx(expected)


def test_midnight_is_the_same_level_in_a_frame_and_in_its_file(tmp_path):
    table = TABLE.assign(shift=pd.Timestamp("2024-03-01") + pd.to_timedelta(8 * TABLE.firm, "h"))
    table.to_csv(path := tmp_path / "shifts.csv", index=False)
    expected = gradfit.fit(TABLE, "y ~ a | firm").predict(TABLE)
    for training, new in ((table, path), (path, table)):
        np.testing.assert_allclose(gradfit.fit(training, "y ~ a | shift").predict(new), expected, rtol=1e-9)


def test_a_row_that_changes_a_term_which_the_effects_determine_predicts_a_blank():
    table = TABLE.assign(sex=TABLE.worker % 2, both=TABLE.a + TABLE.firm)
    found = gradfit.fit(table, "y ~ a + sex + both | worker + firm")
    assert np.isfinite(found.predict(table)).all()
    for changed in ({"sex": 1 - table.sex}, {"both": table.a - 1}):
        with pytest.warns(GradfitWarning, match="do not determine it"):
            assert np.isnan(found.predict(table.assign(**changed))).all()


@pytest.mark.parametrize("keys", ["worker + year + age", "worker + firm + year + age"])
@pytest.mark.parametrize("cohorts", [7, 600])
def test_levels_that_break_a_relation_among_three_keys_predict_a_blank(keys, cohorts, tmp_path):
    random, rows = np.random.default_rng(0), np.arange(30_000)
    table = pd.DataFrame({"worker": rows // 6, "year": random.integers(12, size=len(rows))})
    table = table.assign(age=table.year + table.worker % cohorts, firm=random.integers(200, size=len(rows)))
    table = table.assign(a=random.normal(size=len(rows)), y=np.sin(table.age) + random.normal(size=len(rows)))
    gradfit.fit(table, f"y ~ a | {keys}").save(path := tmp_path / "model.json")
    found, inner = gradfit.load(path), table[table.year.between(2, 9)]
    assert np.isfinite(found.predict(inner.assign(age=inner.age + 1, year=inner.year + 1, firm=5))).all()
    with pytest.warns(GradfitWarning, match="do not determine it"):
        assert np.isnan(found.predict(inner.assign(age=inner.age + 1))).all()


def test_three_keys_without_a_relation_predict_any_combination():
    rows = np.arange(20_000)  # no worker is ever twice in one firm, so a few rows cannot rule a relation out
    table = pd.DataFrame({"worker": rows // 10, "firm": rows % 307, "year": rows % 10, "a": np.sin(rows**2.0)})
    found = gradfit.fit(table.assign(y=np.cos(rows**2.0)), "y ~ a | worker + firm + year")
    assert np.isfinite(found.predict(table.assign(firm=table.firm[::-1].to_numpy(), year=3))).all()


def test_the_score_on_the_training_rows_is_the_fit_s_own(result):
    score = result.score(pd.concat([TABLE, TABLE.head(3).assign(worker=-1)]))
    assert (score.r_squared, score.rows_unscored) == (pytest.approx(result.r_squared), 3)


def test_a_saved_model_is_the_same_model(tmp_path):
    table = _named(TABLE).assign(sex=TABLE.worker % 2)
    found = gradfit.fit(table, "y ~ a + sex | worker + firm:year + year", cluster="firm")
    found.save(path := tmp_path / "model.json")
    loaded = gradfit.load(path)
    assert (str(loaded), loaded.to_dict(), loaded.fixed_effects) == (str(found), found.to_dict(), found.fixed_effects)
    np.testing.assert_array_equal(loaded.predict(table), found.predict(table))
    document = json.loads(path.read_text())
    document["absorbed"]["effects"][0]["values"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        gradfit.load(path)


def test_the_command_line_fits_saves_and_predicts(result, tmp_path, capsys):
    TABLE.to_csv(data := str(tmp_path / "t.csv"), index=False)
    flags = ["--target", "y", "--features", "a,b", "--absorb", "worker,firm", "--absorb", "year"]
    assert run(["fit", data, *flags, "--json", "--save", model := str(tmp_path / "m.json")]) == 0
    assert json.loads(capsys.readouterr().out)["within_r_squared"] == pytest.approx(result.within_r_squared)
    assert run(["predict", model, "--at", "a=1,b=2,worker=7,firm=99,year=2003"]) == 0
    assert "unseen level '99' in 'firm'" in capsys.readouterr().out


@pytest.mark.parametrize(
    "options",
    [
        *({"l1": 0.1}, {"l2": "cv"}, {"nonnegative": True}, {"loss": "huber"}, {"learning_rate": 0.1}),
        *({"optimizer": "adam"}, {"batch_size": 8}, {"holdout": 0.2}, {"folds": 3}, {"diagnostics": True}),
        *({"std_errors": "hc2"}, {"std_errors": "hc3"}, {"dask": "local"}, {"intercept": False}, {"start": [0, 0]}),
        *({"steps": 3}, {"epochs": 3}, {"momentum": 0.5}, {"shuffle": False}),
    ],
    ids=str,
)
def test_what_cannot_combine_with_it_is_refused_by_name(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}.* cannot be combined with absorb"):
        gradfit.fit(TABLE, FORMULA, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.update(TABLE), "absorb"),
        (lambda result: result.plot(), "absorb"),
        (lambda result: result.equation("sql"), "absorb"),
        (lambda result: result.effects("a"), "absorb"),
        (lambda result: result.invert(1.0), "absorb"),
        (lambda result: result.predict(TABLE, interval="confidence"), "absorb"),
        (lambda result: result.predict(np.zeros((1, 2))), "named columns"),
        (lambda result: result.predict(TABLE[["a", "b"]]), "needs the columns 'worker'"),
        (lambda _: gradfit.explain(TABLE, formula=FORMULA), "only to fit"),
        (lambda _: gradfit.fit(TABLE, FORMULA, absorb="state"), "Use one of them"),
        (lambda _: gradfit.fit(TABLE, "y ~ a | firm | year"), "come the fixed effects"),
        (lambda _: gradfit.fit(TABLE, "y ~ a | firm[b]"), "columns and their combinations"),
        (lambda _: gradfit.fit(TABLE, "y ~ a |"), "columns and their combinations"),
        (lambda _: gradfit.fit(TABLE, "y ~ a | frim"), "Did you mean 'firm'"),
        (lambda _: gradfit.fit(TABLE, "y ~ a | y"), "in the target"),
        (lambda _: gradfit.fit(TABLE, "y ~ a | worker:year"), "each is alone"),
        (lambda _: gradfit.fit(TABLE, "y ~ a", absorb=TABLE.firm), "the name of a column"),
        (lambda _: gradfit.fit([1, 2, 3], [1, 2, 4], absorb="firm"), "applies to tables"),
    ],
)
def test_a_misuse_gets_a_message_that_names_its_cause(result, call, message):
    with pytest.raises(InputError, match=message):
        call(result)


def test_a_fit_that_large_categories_make_matrix_free_points_to_absorb():
    rows = np.arange(4400)
    found = gradfit.fit({"y": np.sin(rows), "x": np.cos(rows), "shop": rows // 2}, "y ~ x + C(shop)")
    assert found.route == "matrix-free"
    assert "absorb='shop'" in next(note.message for note in found.notes if note.code == "could-absorb")


def test_looking_up_an_effect_does_not_rebuild_them_all(result):
    assert result.fixed_effects["worker"] is result.fixed_effects["worker"]


@pytest.mark.parametrize("rows", [60, 120_000])
@pytest.mark.parametrize("formula", ["y ~ x | g", "y ~ z + x | g", "y ~ x + I(z^2) | g"])
@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_demeaning_in_place_never_writes_to_the_table(container, formula, rows):
    x, z, y = cells = np.random.default_rng(0).normal(size=(3, rows))
    before = cells.copy()
    table = container({"x": x, "z": z, "y": y, "g": np.arange(rows) % 7})
    gradfit.fit(table, formula)
    assert np.array_equal([table[name] for name in "xzy"], before)
