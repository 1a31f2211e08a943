from core.support.tables import format_table


def test_columns_line_up_in_any_script_and_hold_no_control_character():
    rows = [("犬", 1), ("e\u0301", True), ("a\x1b\x9b\n", 1.0), ("犬", 1000)]
    assert format_table(("name", "n"), rows, right=[1]).split("\n") == [
        "name     n",
        "犬       1",
        "e\u0301     True",
        "a???   1.0",
        "犬    1000",
    ]
    assert format_table((), []) == ""
