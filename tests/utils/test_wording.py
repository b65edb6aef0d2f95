import pytest

from sklearn_dtf._utils.wording import about_file, image_name, remedy, worded_for_command


def advice():
    return f"{image_name(1)}: {remedy(python='pass column=', command='give --column')}"


def test_the_command_gets_files_and_options_only_while_it_runs():
    with pytest.raises(ValueError, match=r"^b\.png: give --column$"):  # noqa: SIM117
        with worded_for_command(["a.png", "b.png"]):
            raise ValueError(advice())
    assert advice() == "image 1: pass column="


def test_a_file_is_named_once():
    assert about_file("a.png", ValueError("It is empty.")) == "a.png: It is empty."
    assert about_file("a.png", "Could not read in/a.png.") == "Could not read in/a.png."
