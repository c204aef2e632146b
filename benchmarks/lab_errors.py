"""A step from frame to frame in the trainer's tab Errors, in Chromium: python benchmarks/lab_errors.py"""

import os
import shutil
import tempfile

from lab import FLAGS, VIEW, clocks, dashboard, press, spent, visit
from playwright.sync_api import sync_playwright

# Milliseconds from moving the slider until the caption has changed and both parity plots have been painted.
STEP = """async ([slider, caption, value]) => {
  const start = performance.now(), before = caption.textContent;
  const views = [...Bokeh.index.all_views()];
  const plots = views.filter((view) => view.frame && /parity/.test(view.model.css_classes));
  const painted = plots.map((plot) => new Promise((resolve) => plot.repainted.connect(resolve)));
  slider.value = value;
  slider.dispatchEvent(new Event("input"));
  slider.dispatchEvent(new Event("change"));
  await Promise.all(painted);
  while (caption.textContent == before) await new Promise((resolve) => setTimeout(resolve, 2));
  return performance.now() - start;
}"""

if __name__ == "__main__":
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        with dashboard(folder) as (url, server):
            page, _ = visit(browser, server, f"{url}?page=train")
            page.get_by_label("Method", exact=True).select_option("sgdml")
            page.get_by_label("Training frames").fill("50")
            press(page, "Train")
            caption = page.get_by_text(": energy error").evaluate_handle("text => text.getRootNode()")
            page.wait_for_selector(VIEW)
            slider, waits, costs = page.locator(".rank-player input").element_handle(), [], []
            for rank in range(2, 13):
                page.wait_for_timeout(1200)  # NGL's finer drawing of the last step is over
                start = clocks(server)
                waits.append(page.evaluate(STEP, [slider, caption, rank]))
                costs.append(clocks(server) - start)
    print(f"caption and plots after {sorted(waits)[len(waits) // 2]:.0f} ms; in all, {spent(costs)}")
    print(f"  load on {os.cpu_count()} cores: {os.getloadavg()[0]:.1f}")
