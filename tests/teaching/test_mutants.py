"""Slips that were planted blindly. Run with -s for the shares that are explained."""

from collections import Counter

import pytest
from mutants import FURTHER_RULES, HELD_OUT_RULES, RATE, RULES, STYLES, marked, six_steps

import gradfit


def verdicts_of(style, rules, **options):
    verdicts = Counter(found.verdict for found in marked(style, rules, **options).values())
    print(f"\n{style}: {verdicts['explained']} of {verdicts.total()} explained")
    return verdicts


@pytest.mark.parametrize("style", STYLES)
def test_each_style_is_right_before_a_slip_is_planted(style):
    source, arguments, table, options = STYLES[style]
    assert gradfit.check(*table, six_steps(source, arguments), learning_rate=RATE, **options).verdict == "match"


@pytest.mark.parametrize("style", STYLES)
def test_no_mutant_matches_and_four_in_five_are_explained(style):
    verdicts = verdicts_of(style, RULES)
    assert verdicts.total() > 40 and not verdicts["match"] and verdicts["explained"] >= 0.8 * verdicts.total()


def test_four_in_five_further_mutants_are_explained_at_six_digits():
    each = [verdicts_of(style, FURTHER_RULES, written="{:.6g}".format) for style in STYLES]
    assert all(verdicts.total() > 20 and not verdicts["match"] for verdicts in each)
    assert sum(verdicts["explained"] for verdicts in each) >= 0.8 * sum(map(Counter.total, each))


@pytest.mark.parametrize("style", STYLES)
def test_no_unforeseen_mutant_matches_even_at_six_digits(style):
    verdicts = verdicts_of(style, HELD_OUT_RULES, written="{:.6g}".format)
    assert verdicts.total() > 10 and not verdicts["match"]
