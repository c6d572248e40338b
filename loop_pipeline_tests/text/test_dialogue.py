import pytest

from loop_pipeline.text.dialogue import substance


@pytest.mark.parametrize(
    "fact",
    [
        "Safe mode disables all plugins.",
        "Safe deposit boxes are free.",
        "Have a backup ready first.",
        "Have a good backup ready first.",
        "Have an admin approve it.",
        "Enjoy 20 GB of free storage.",
    ],
)
def test_a_fact_that_opens_like_a_farewell_is_kept(fact):
    assert substance(f"{fact} Have a nice day!") == fact


@pytest.mark.parametrize(
    "farewell",
    [
        "Have a great rest of your week!",
        "Have a safe and smooth trip.",
        "Have a really good one!",
        "Have a great trip to Seattle!",
        "Have a wonderful day as well!",
        "Enjoy your stay!",
    ],
)
def test_a_farewell_is_dropped(farewell):
    assert substance(f"The desk opens at nine. {farewell}") == "The desk opens at nine."
