from pathlib import Path

from playwright.sync_api import expect

BINDER = Path(__file__).parents[2] / "binder"


def test_each_widget_alone_and_inside_ipywidgets(page, notebook, press, use_stepper):
    run = notebook(
        'import mlpexplorer as mx\nsearch = mx.ml_neb(*mx.example("au-on-al"), fmax=0.01)\n'
        "stepper = mx.NEBStepper(search)\nstepper",
        "stepper.to_nglview()",
        'trainer = mx.Trainer(mx.read_dataset("ethanol-xtb")[:30])\ntrainer',
        "print(trainer.model.method.name)",
        "import ipywidgets, panel\nipywidgets.VBox([panel.ipywidget(mx.CurveBrowser())])",
        "from ase.calculators.emt import EMT\n"
        'ipywidgets.VBox([panel.ipywidget(mx.SearchLauncher(calculators={"mine": lambda: EMT()}))])',
    )
    use_stepper(page, run(0))
    expect(run(1).locator("canvas").first).to_be_visible()

    trainer = run(2)
    trainer.get_by_label("Method", exact=True).select_option("sgdml")
    press(trainer, "Train")
    expect(trainer.get_by_text("Force error by atom")).to_be_visible()
    expect(run(3).locator(".jp-OutputArea")).to_contain_text("sgdml")

    browser = run(4)
    expect(browser.locator(".learning-curves canvas").first).to_be_visible()
    press(browser, "Fit")
    expect(browser.locator(".structure-view[data-frame]")).to_be_visible()

    launcher = run(5)
    launcher.get_by_label("Calculator").select_option("mine")
    press(launcher, "Run")
    expect(launcher.get_by_text("Kept in")).to_be_visible()
    expect(launcher.get_by_role("button", name="Saddle")).to_be_enabled()
    use_stepper(page, launcher)
    launcher.get_by_label("Reaction").select_option(label="Upload my own…")
    launcher.get_by_label("Initial state").set_input_files(
        {"name": "h.xyz", "mimeType": "", "buffer": b"1\n\nH 0 0 0"}
    )
    expect(launcher.get_by_text("h.xyz")).to_be_visible()


def test_a_class_gets_the_tutorials_and_the_dashboard_from_one_link(page, jupyter, press):
    url = jupyter((BINDER / "jupyter_server_config.py").read_text() + 'c.ServerApp.base_url = "/user/ann/"')
    assert page.request.get(f"{url}/user/ann/dashboard/", max_redirects=0).status in (302, 403)
    page.goto(f"{url}/user/ann/?token=test")
    expect(page.get_by_role("heading", name="Train a first potential")).to_be_visible()
    page.goto(f"{url}/user/ann/dashboard/")
    expect(page.locator(".structure-view[data-frame]")).to_be_visible()
    press(page, "Compare potentials")
    expect(page.locator(".learning-curves canvas").first).to_be_visible()
