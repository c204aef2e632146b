"""What all pages share: numbers, messages, memory and folders."""

import gc
import random
import time

import holoviews as hv
import param
import pytest
from bokeh.models import ColumnDataSource

from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import LONG
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.job_page import JobPage, Tab
from mlpexplorer.widgets.common.layout import html
from mlpexplorer.widgets.common.number_field import read_number
from mlpexplorer.widgets.common.plot_panes import live_plot, plot_pane
from mlpexplorer.widgets.common.wording import in_form_words


class Page(JobPage):
    """Starts a job that lasts until it is stopped."""

    _long_jobs, _brief_jobs = ("nap",), ()

    def __init__(self, workspace=None):
        super().__init__(workspace)
        self.size = controls.integer("Size", value=5, start=1, end=17)
        self.menu = controls.select("Menu", ["a", "b"])
        controls.on_change(self._callback(), self.size, self.menu)
        self.bar = self._action_bar()
        self.go, self.halt = self.bar.add("Go", self.start, starts="nap"), self.bar.add("Stop", self.stop)
        self._remember(size=self.size, menu=self.menu)
        self._compose([self.size, self.menu, self.bar], {"One": Tab(int, lambda: html(""), str)})

    def start(self):
        if self.size.value == 13:
            raise InputError("Unlucky.")
        folder = self.workspace.new_folder("naps", "nap")
        self.workspace.start("nap", LONG, lambda report, folder: time.sleep(600), folder, about=None)

    def _sync(self):
        self.status = self._status_html(self.workspace.jobs.get("nap"), "Napping")


@pytest.mark.parametrize(
    ("text", "whole", "expected"),
    [
        *[("0,05", False, 0.05), ("0,050", False, 0.05), (" −1e-3 ", False, -0.001), ("1.500", False, 1.5)],
        *[("2,000", True, 2000), ("2 000", True, 2000), ("1e3", True, 1000), ("1,500", False, None)],
        *[("2.000", True, None), ("2,5", True, None), ("nan", False, None), ("1e999", False, None)],
        *[("", False, None), ("1,2,3", False, None), ("3 eV", False, None)],
    ],
)
def test_a_number_is_read_as_people_type_it_or_refused(text, whole, expected):
    if expected is None:
        with pytest.raises(InputError, match="needs a"):
            read_number(text, whole)
    else:
        assert read_number(text, whole) == expected


def test_a_number_field_shows_its_value_or_has_a_problem_whatever_is_done_to_it():
    meanings = {"3": 3, "17": 17, "2000": 2000, "2,000": 2000, "0": 0, "x": None, "": None, "2.5": None}
    field, chance = controls.integer("Size", value=3, start=1, end=17), random.Random(0)
    for _ in range(1000):
        if (step := chance.random()) < 0.6:
            for text in chance.choices(list(meanings), k=2):
                field.keyed = text
            field.text = text
        elif step < 0.8:
            field.end = chance.choice([10, 17, 5000])
        else:
            field.value = chance.choice([3, 17, 2000])
        shown = meanings[field.text]
        assert bool(field.problem) != (shown is not None and 1 <= shown <= field.end)
        assert field.problem or field.value == shown


def test_a_message_lasts_as_long_as_its_cause():
    page = Page()
    page.size.text = "2000"
    page.go.clicks += 1  # before the browser has disabled it
    assert page.go.disabled and "“Size” must be at most 17." in page.bar.message.object
    assert not page.workspace.jobs
    page.size.text = "13"
    page.go.clicks += 1
    page.refresh()
    assert "Unlucky." in page.bar.message.object
    page.size.text = "12"
    assert not page.bar.message.object
    page.go.clicks += 1
    page.go.clicks += 1
    assert page.go.disabled and not page.bar.message.object and len(page.workspace.folders("naps")) == 1
    page.halt.clicks += 1
    assert "Stopped." in page.status and not page.go.disabled
    page.menu.value = "b"
    assert not page.status


def test_a_form_is_remembered_for_its_user_alone_and_a_damaged_memory_is_ignored():
    page = Page(Workspace.of("mine"))
    page.size.text, page.menu.value, page.unit = "7", "b", "kcal/mol"
    file = page.workspace.folder / "forms.json"

    def after_a_restart(secret):
        gc.collect()
        new = Page(Workspace.of(secret))
        return new.size.value, new.menu.value, new.unit

    del page
    assert after_a_restart("mine") == (7, "b", "kcal/mol")
    assert after_a_restart("yours") == (5, "a", "eV")
    for damage in ('{"Page": {"menu": "gone"}, "unit": 3}', '{"Page"', "[1]"):
        file.write_text(damage)
        assert after_a_restart("mine") == (5, "a", "eV")


def test_only_ones_own_idle_folders_are_renamed_or_deleted(tmp_path):
    page = Page()
    page.start()
    workspace, (busy,) = page.workspace, page.workspace.folders("naps")
    other, served = workspace.new_folder("naps", "other"), tmp_path / "served"
    served.mkdir()
    (link := busy.with_name("link")).symlink_to(served)
    for folder, why in (busy, "A job is working"), (served, "your own"), (link, "your own"):
        with pytest.raises(InputError, match=why):
            workspace.delete(folder)
    for name in ("", "..", "../up", "a/b", "x" * 61, busy.name):
        with pytest.raises(InputError, match="name"):
            workspace.rename(other, name)
    page.stop()
    assert workspace.rename(busy, " Pt(111) + CO ").name == "Pt(111) + CO" and not workspace.jobs
    workspace.delete(other)
    assert {each.name for each in workspace.folders("naps")} == {"Pt(111) + CO", "link"} and served.exists()


def test_a_message_names_the_forms_fields_and_no_path_of_the_server():
    workspace = Workspace()
    fields = {"relax_ends": controls.select("End points", {"Keep": False}), "charge": "Charge"}
    fields |= {"max_calls": "Most calls", "Dataset": "data set"}
    for message, expected in {
        "Pass relax_ends=False (--no-relax-ends) to keep it.": "Set “End points”: Keep to keep it.",
        "No charge is stated. Pass charge=-1 (--charge -1).": "No charge is stated. Set “Charge”: -1.",
        "Raise max_calls (--max-calls) for this Dataset.": "Raise “Most calls” for this data set.",
        f"{workspace.folder}/uploads/upload-2/a.xyz has 1 eV/Å.": "a.xyz has 1 eV/Å.",
        "Cannot read /srv/runs/hop: OSError: gone. See IS/CONTCAR.": "Cannot read hop: gone. See IS/CONTCAR.",
    }.items():
        assert in_form_words(workspace.plain(message), fields) == expected


def test_a_plot_that_comes_back_to_a_page_shows_the_present_state():
    owner = param.parameterized_class("Owner", {"y": param.Number(1)})()
    plot = live_plot(owner, lambda: hv.Scatter([(0, owner.y)]), "y")
    pane = plot_pane(plot * live_plot(owner, lambda: hv.Curve([(0, owner.y)]), "y"), "plot", 200)
    for owner.y in (1, 2, 3):
        root = pane.get_root()
        assert {source.data["y"][0] for source in root.select({"type": ColumnDataSource})} == {owner.y}
        pane._cleanup(root)
