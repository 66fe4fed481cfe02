from calibrateam._base.text import visible
from calibrateam._base.words import amount, percent, share


def test_numbers_are_never_rounded_to_all_or_nothing():
    assert [percent(x) for x in (0, 0.00004, 0.0042, 0.123, 0.99996, 1)] == [
        "0%",
        "0.004%",
        "0.42%",
        "12.3%",
        "99.996%",
        "100%",
    ]
    assert [share(x) for x in (0.2, 0.004, 0.998)] == ["20%", "0.40%", "99.8%"]
    assert [amount(x) for x in (12345.6, -0.01234, 0)] == ["12,346", "-0.0123", "0"]


def test_text_cannot_steer_a_terminal():
    assert visible("a\x1b[2Jb\n\u202ec é 猫") == "a\\x1b[2Jb\\n\\u202ec é 猫"
