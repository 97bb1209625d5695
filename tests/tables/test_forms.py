import csv
import datetime
import io
import random
from pathlib import Path

import pytest
from tables.forms import FORMS, STATISTICAL_FORMS
from tables.reading import day, read

from gradfit import InputError

COLUMNS = {
    "sold": [datetime.date(2024, 1, 15), datetime.date(2024, 2, 3), None, datetime.date(1969, 12, 31)],
    "zone": ["north", "Café", "None", "far south"],
    "area": [1250.5, None, 0.25, 1234567.875],
    "price": [250000.0, 1500.0, -320.0, 7.0],
}
REAL = Path(__file__).parents[3] / "shared" / "data" / "real"


def clean(columns):
    return {
        name: [day(*value.timetuple()[:3]) if isinstance(value, datetime.date) else value for value in values]
        for name, values in columns.items()
    }


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_values(form, tmp_path):
    assert read(FORMS[form](tmp_path, COLUMNS), COLUMNS).values == clean(COLUMNS)


@pytest.mark.parametrize("form", FORMS)
def test_one_row_in_each_form_is_enough_to_predict_from(form, tmp_path):
    row = {name: values[:1] for name, values in COLUMNS.items()}
    result = read(FORMS[form](tmp_path, row), trained=read(COLUMNS).types, keep_raw=True)
    assert result.values == clean(row)
    assert result.batches[0].problems == {}


@pytest.mark.parametrize("form", STATISTICAL_FORMS)
def test_statistical_packages_give_the_clean_values(form, tmp_path):
    rng = random.Random(2)
    for columns in [COLUMNS, *(dict(zip("abcde", random_table(rng).values(), strict=False)) for _ in range(10))]:
        assert read(STATISTICAL_FORMS[form](tmp_path, columns), columns).values == clean(columns)


def random_table(rng):
    def numbers():
        scale, decimals = 10 ** rng.randint(0, 7), rng.choice([0, 0, 1, 2, 3, 3, 6])
        return lambda: round(rng.uniform(-0.3, 1) * scale, decimals)

    def dates():
        last = rng.choice([12, 28])
        return lambda: datetime.date(rng.randint(1950, 2030), rng.randint(1, 12), rng.randint(1, last))

    def words():
        return lambda: rng.choice(["red", "dark green", "bleu, clair", "Größe", "1Fam", "None", "a;b"])

    makers = [numbers(), *(rng.choice([numbers, numbers, dates, words])() for _ in range(rng.randint(1, 4)))]
    rows = rng.choice([1, 2, 3, 8, 60])
    columns = [[makers[0]() for _ in range(rows)]]
    columns += [[None if row and rng.random() < 0.1 else make() for row in range(rows)] for make in makers[1:]]
    rng.shuffle(columns)
    return dict(zip(["y", "floor area", "x2", "größe", "when"], columns, strict=False))


def test_random_tables_in_random_forms_give_the_clean_values_or_a_message(tmp_path, small_blocks):
    rng = random.Random(0)
    refusals = []
    for _ in range(300):
        columns, form = random_table(rng), rng.choice(list(FORMS))
        # In a comma-separated file, "7,497" is in thousands unless another cell shows otherwise.
        options = {"decimal": ","} if form == "quoted-decimal-commas" and len(columns["y"]) < 8 else {}
        try:
            assert read(FORMS[form](tmp_path, columns), columns, **options).values == clean(columns), form
        except InputError as error:
            refusals.append(f"{form}: {error}")
    assert [refusal for refusal in refusals if "ambiguous" not in refusal] == []
    assert len(refusals) < 30


def test_awkward_text_is_split_as_the_csv_module_splits_it(saved, small_blocks):
    rng = random.Random(1)
    cells = ["a", "b c", '"d,e"', '"f ""g"""', '5" h', '"i\nj"', "", '""', 'k"l"m', '"n" ']
    for _ in range(60):
        pool = ["z", *rng.sample(cells, 2)]
        text = "p,q,r\n" + "".join(",".join(rng.choices(pool, k=3)) + "\n" for _ in range(rng.choice([2, 5, 150])))
        text += "z,z,z\n"
        rows = [row for row in csv.reader(io.StringIO(text)) if any(row)][1:]
        name = rng.choice("pqr")
        expected = [row["pqr".index(name)].strip() or None for row in rows]
        try:
            assert read(saved(text), [name], separator=",", skip_rows=0).values[name] == expected, text
        except InputError as error:
            assert "not properly closed" in str(error) and '"n" ' in pool and '"i\nj"' in pool, text


@pytest.mark.skipif(not REAL.is_dir(), reason="the public reference data is not beside this checkout")
@pytest.mark.parametrize(
    ("name", "rows", "kinds", "column", "first"),
    [
        ("Advertising.csv", 200, (5, 0, 0), "Sales", 22.1),
        ("AmesHousing.csv", 2930, (37, 45, 0), "Bldg Type", "1Fam"),
        ("Auto.csv", 397, (8, 1, 0), "horsepower", 130),
        ("SeoulBikeData.csv", 8760, (10, 3, 1), "Date", day(2017, 12, 1)),
        ("auto-mpg.data", 398, (8, 1, 0), "column_9", "chevrolet chevelle malibu"),
        ("ex1data1.txt", 97, (2, 0, 0), "column_2", 17.592),
        ("ex1data2.txt", 47, (3, 0, 0), "column_1", 2104),
        ("housing.csv", 20640, (9, 1, 0), "longitude", -122.23),
        ("insurance.csv", 1338, (4, 3, 0), "charges", 16884.924),
        ("penguins.csv", 344, (5, 3, 0), "sex", "male"),
        ("prostate.data", 97, (11, 0, 0), "lweight", 2.769459),
        ("winequality-red.csv", 1599, (12, 0, 0), "fixed acidity", 7.4),
    ],
)
def test_public_tables_need_no_option(name, rows, kinds, column, first):
    result = read(REAL / name)
    found = [column.kind for column in result.types.values()]
    assert tuple(map(found.count, ("number", "label", "date"))) == kinds
    assert (len(result.values[column]), result.values[column][0]) == (rows, first)
