"""Drives JupyterLite with Playwright."""

_ALL_CELLS_RAN = """() => document.querySelector(".jp-mod-error, [data-mime-type$='.error']")
    || [...document.querySelectorAll(".jp-CodeCell .jp-InputPrompt")]
        .every((prompt) => /\\d/.test(prompt.textContent))
"""


def run_notebook(page, site_url, name, timeout=400):
    """Runs all cells, and gives the text of each output."""
    page.set_default_timeout(timeout * 1000)
    # JupyterLab draws only the cells in view.
    page.set_viewport_size({"width": 1200, "height": 3600})
    page.goto(f"{site_url}lite/lab/index.html?path={name}")
    page.get_by_text("Python (Pyodide) | Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_role("menuitem", name="Run All Cells", exact=True).click()
    page.wait_for_function(_ALL_CELLS_RAN)
    page.get_by_text("Python (Pyodide) | Idle").wait_for()
    return [text.strip() for text in page.locator(".jp-OutputArea-output").all_text_contents()]


def start_cell(page, code):
    """Adds a cell below the active one, and runs it."""
    script = """async (code) => {
        await jupyterapp.commands.execute("notebook:insert-cell-below");
        window.cell = jupyterapp.shell.currentWidget.content.activeCell.model;
        cell.sharedModel.setSource(code);
        window.ran = jupyterapp.commands.execute("notebook:run-cell");
    }"""
    page.evaluate(script, code)


def run_cell(page, code):
    """What it printed, and the message of its error."""
    start_cell(page, code)
    outputs = page.evaluate("ran.catch(() => {}).then(() => cell.outputs.toJSON())")
    return "".join("".join(each.get("text") or each.get("evalue", "")) for each in outputs).strip()
