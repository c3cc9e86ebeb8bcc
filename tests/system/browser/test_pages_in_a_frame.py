"""Drives the pages from a script beside them, for a browser that Playwright cannot control."""


def test_playground(pyodide):
    script = """
        find("#run").click();
        await until(() => /Finished|Failed/.test(text("#readout")));
        await until(() => find("#output img")?.complete ?? true);
        return [text("#output"), find("#output img")?.naturalWidth];
    """
    printed, picture_width = pyodide.drive_page("playground.html", script)
    assert printed.startswith("device: webgpu") and picture_width == 640


def test_fluid(pyodide):
    script = """
        await until(() => parseInt(text("#readout").slice(5)) >= 30);
        const canvas = find("#tank");
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((value, index) => index % 4 < 3 && value > 100).length / data.length;
    """
    assert 0.002 < pyodide.drive_page("fluid.html", script) < 0.3


def test_training(pyodide):
    script = """
        await until(() => parseInt(text("#readout").slice(5)) >= 300);
        return parseFloat(text("#accuracy"));
    """
    assert pyodide.drive_page("training.html", script) > 90


def test_conformance(pyodide):
    script = """
        await until(() => !find("#run").disabled);
        find("#run").click();
        await until(() => !find("#run").disabled);
        return text("#summary");
    """
    summary = pyodide.drive_page("conformance.html?case=exp.hard.float32&workload=row-sum&seconds=1", script)
    assert summary.startswith("1 passed, 0 failed") and summary.endswith("3 measured, 0 failed.")


def test_notebook(pyodide):
    script = """
        await until(() => text(".jp-NotebookPanel-toolbar").includes("Idle"));
        // JupyterLab enables commands for what has had the focus, which a headless window never gets.
        find(".jp-NotebookPanel").dispatchEvent(new FocusEvent("focus"));
        await until(() => text("body").includes("Python (Pyodide) | Idle"));
        const runCell = find('[data-command="notebook:run-cell-and-select-next"]');
        for (const cell of find(".jp-Notebook").querySelectorAll(".jp-Cell")) {
            await until(() => cell.classList.contains("jp-mod-active"));
            // A toolbar button heeds one of the two, by its settings.
            runCell.dispatchEvent(new MouseEvent("mousedown", { bubbles: true }));
            runCell.click();
        }
        await until(() => /does not compile|Traceback/.test(text(".jp-Notebook")));
        return text(".jp-Notebook");
    """
    shown = pyodide.drive_page("lite/lab/index.html?path=kernel.ipynb", script)
    assert "second derivatives agree: True" in shown and ": False" not in shown, shown
