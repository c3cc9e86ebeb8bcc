from system.browser.notebook import run_notebook


def test_the_kernel_notebook_runs_offline(site_url, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    printed = "\n".join(run_notebook(page, site_url, "kernel.ipynb"))
    assert printed.count(": True") == 4 and "return x[i] * gain;" in printed, printed
    assert page.locator(".jp-OutputArea-output img").count() == 2
    assert [url for url in requested if url.startswith("http") and not url.startswith(site_url)] == []
