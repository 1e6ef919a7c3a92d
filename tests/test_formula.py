import math
import random

import pytest
import torch

from pinns import InputError
from pinns.numerics.formula import Formula


def value(text, x=0.5):
    return float(Formula(text, ["x"])({"x": torch.tensor([x], dtype=torch.float64)}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2 + 3", 2.75),
        (" exp(-2*x) *\n cos(pi*x/2)", math.exp(-1) * math.cos(math.pi / 4)),
        ("where(x < 1, 2, 3) + (0 < x <= 0.4) + max(x, 1)", 3),
        (7, 7),
        ("1e-3", 0.001),
    ],
)
def test_values(text, expected):
    assert value(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os').system('touch made')", "not plain arithmetic"),
        ("x.real", "not plain arithmetic"),
        ("[x for x in (1,)]", "not plain arithmetic"),
        ("open('made', 'w')", "unknown function"),
        ("X + 1", "Did you mean 'x'"),
        ("2x", "cannot read"),
        ("sin(x, x)", "takes 1"),
        ("9**9**9", "overflows"),
        ("1/0", "undefined"),
        ("x" + "+x" * 6000, "longer than"),
        ("-" * 500 + "x", "more than"),
        ("(" * 500 + "x" + ")" * 500, "cannot read"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        value(text)
    assert not list(tmp_path.iterdir())


def test_random_arithmetic_agrees_with_python():
    dice = random.Random(0)

    def tree(depth):
        if not depth:
            return ("x", 0.5) if dice.random() < 0.5 else (repr(number := dice.uniform(0.1, 3)), number)
        (a, p), (b, q) = tree(depth - 1), tree(dice.randrange(depth))
        return dice.choice(
            [(f"({a}+{b})", p + q), (f"({a}-{b})", p - q), (f"{a}*{b}", p * q), (f"sin({a})", math.sin(p))]
        )

    for text, expected in (tree(5) for _ in range(200)):
        assert value(text) == pytest.approx(expected, abs=1e-9)


def test_any_text_gives_a_number_or_a_refusal():
    dice, numbers = random.Random(1), 0
    words = [
        *"x+-*/^()<>,.19e%\0'\\ ",
        "**",
        "sin(",
        "where(",
        "1e999",
        "9" * 400,
        "pi",
        "not ",
        "1j",
        "==",
        "ε",
        "\ud800",
    ]
    for _ in range(5000):
        try:
            numbers += isinstance(value("".join(dice.choices(words, k=dice.randint(1, 7)))), float)
        except InputError as error:
            assert "formula" in str(error)
    assert numbers > 100
