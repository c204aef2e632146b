"""What all pages share, in Chromium."""

from urllib.parse import urlparse

import pytest
from playwright.sync_api import expect

import mlpexplorer as mx

VIEW = ".structure-view[data-frame]"


@pytest.mark.long
def test_a_page_keeps_its_state_through_back_a_cut_connection_and_a_restart(page, dashboard, press):
    fmax, calls = page.get_by_label("fmax"), page.get_by_label("Most true calls")
    run, notice = page.get_by_role("button", name="Run", exact=True), page.get_by_role("alertdialog")
    with dashboard() as url:
        page.goto(f"{url}?page=curves&tab=Table")
        page.get_by_text("Peak memory").wait_for()
        press(page, "kcal/mol")
        press(page, "Find a barrier")
        expect(page).to_have_url(f"{url}/?page=barrier&tab=Search")
        press(page, "Compare")
        page.get_by_text("Barrier (kcal/mol)").wait_for()
        page.go_back()
        page.get_by_text("The final band").wait_for()
        page.go_back()
        page.get_by_text("Peak memory").wait_for()
        page.go_forward()

        calls.fill("99999")
        run.click(force=True)
        expect(page.get_by_text("“Most true calls” must be at most 2,000.")).to_be_in_viewport()
        expect(calls).to_have_value("99999")
        fmax.fill("0,02")
        calls.fill("")
        calls.press_sequentially("1,500")
        run.dblclick()
        page.get_by_text("Converged at fmax 0.02").wait_for()
        expect(page.get_by_label("Run to show").locator("option")).to_have_count(2)  # and the example
        expect(page.get_by_role("alert")).to_have_count(0)

        page.context.set_offline(True)
        expect(notice).to_contain_text("The server does not answer.")
        page.context.set_offline(False)
        expect(notice).to_be_hidden()
        press(page, "Compare")
        expect(page).to_have_url(f"{url}/?page=barrier&tab=Compare")
    notice.wait_for()
    assert not run.evaluate("button => (button.focus(), button.matches(':focus'))")
    with dashboard(urlparse(url).port):
        expect(notice).to_be_hidden()
        page.get_by_text("Barrier (kcal/mol)").wait_for()
        expect(fmax).to_have_value("0.02")
        expect(calls).to_have_value("1500")
        press(page, "Delete…")
        press(page, "Delete for good")
        expect(page.get_by_label("Run to show").locator("option")).to_have_count(1)


@pytest.mark.long
def test_views_and_reports_fit_any_window_and_follow_a_dark_theme(
    page, serve, press, fits, is_dark, until, three_steps, tmp_path
):
    def check(*parts):
        for part in parts:
            page.locator(part).first.wait_for()
        fits(page.locator("body"), 1280, 390)
        until(lambda: all(is_dark(page.locator(part).first) for part in parts))

    page.emulate_media(color_scheme="dark")
    page.goto(serve("mlpexplorer", "dashboard", three_steps.folder))
    check(".energy-profile", ".level-diagram", ".form")
    for name, *parts in (
        ("Compare", ".compared-profiles"),
        ("Train a potential", ".energy-trace", VIEW),
        ("Compare potentials", ".learning-curves"),
        ("Fit", ".energy-parity"),
        ("Table", ".scroll"),
    ):
        press(page, name)
        check(*parts)
    page.emulate_media(color_scheme="light")
    until(lambda: not is_dark(page.locator(".scroll")))

    page.emulate_media(color_scheme="dark")
    for subject, part in (three_steps, ".energy-profile"), (mx.load("ethanol-study"), ".learning-curves"):
        mx.write_report(subject, tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        check(part)
        # Without this, a phone lays the page out 980 px wide.
        expect(page.locator("meta[name=viewport][content*='device-width']")).to_have_count(1)
