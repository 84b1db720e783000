"""The public data sets read as published, or with the one setting that the message names."""

import pytest

from quietarm import InvalidInput
from quietarm.tables import ReadOptions, read_table
from quietarm.tables.options import setting

TABLES = [
    ("adult/adult.data.gz", 32_561, 15, {}),
    ("balance_scale/balance-scale.data", 625, 5, {}),
    ("bank_marketing/bank-additional-full.csv.gz", 41_188, 21, {}),
    ("coupons/in-vehicle-coupon-recommendation.csv.gz", 12_684, 25, {}),
    ("heart_4_hospitals/processed.cleveland.data", 303, 14, {}),
    ("heart_4_hospitals/processed.hungarian.data", 294, 14, {}),
    ("heart_4_hospitals/processed.switzerland.data", 123, 14, {}),
    ("heart_4_hospitals/processed.va.data", 200, 14, {}),
    ("iris/iris.csv", 150, 5, {"skip_rows": 1}),
    ("letter/letter-recognition.data", 20_000, 17, {}),
    ("magic/magic04.data.gz", 19_020, 11, {}),
    ("mushroom/agaricus-lepiota.data", 8_124, 23, {}),
    ("open_bandit/bts/men/item_context.csv", 34, 6, {}),
    ("open_bandit/bts/men/men.csv.gz", 10_000, 44, {}),
    ("skin/Skin_NonSkin.txt.gz", 245_057, 4, {}),
    ("travel_ratings/google_review_ratings.csv", 5_455, 25, {"missing": "skip"}),
]


@pytest.mark.parametrize(("name", "rows", "columns", "needs"), TABLES)
def test_shape(data_dir, name, rows, columns, needs):
    for key, value in needs.items():
        with pytest.raises(InvalidInput) as error:
            read_table(data_dir / name)
        assert setting(key, value) in str(error.value)
    table = read_table(data_dir / name, ReadOptions(**needs))
    assert (table.rows, len(table.columns)) == (rows, columns)


def test_points_in_a_file_with_semicolons_are_decimal(data_dir):
    table = read_table(data_dir / "bank_marketing/bank-additional-full.csv.gz")
    assert table.numbers("cons.price.idx")[0] == 93.994
    assert table.numbers("y").sum() == 4640
