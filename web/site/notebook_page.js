// Added to JupyterLite's pages: a way back to the site, room on a phone, and what a browser cannot do.

const NARROW = matchMedia("(max-width: 760px)");
const CANNOT_INTERRUPT =
  "A running cell cannot be interrupted in a browser. Restart the kernel to end it: " +
  "the notebook stays, and its variables are lost.";
const NO_JSPI =
  "This browser cannot pause Python to wait for the GPU, as these notebooks do. They need Chrome or Edge 137, " +
  "Firefox 153, or Safari 27.";

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const link = (path, textContent) => element("a", { href: new URL(path, import.meta.url), textContent });
const button = (textContent, onclick) => element("button", { textContent, onclick });

const bar = element("nav", { id: "site-bar", ariaLabel: "Site" });
const notice = element("div", { id: "site-notice", role: "alert", hidden: true });

function notify(textContent, ...buttons) {
  notice.replaceChildren(element("p", { textContent }), ...buttons, button("Close"));
  notice.hidden = false;
}

bar.append(link("./", "← wgpu_tensor"), link("playground.html", "Playground"), link("manual/index.html", "Manual"));
notice.addEventListener("click", ({ target }) => (notice.hidden = target.matches("button")));
document.body.append(bar, notice);
if (navigator.gpu && !WebAssembly.Suspending) notify(NO_JSPI);

let hasActed = false;
for (const type of ["pointerdown", "keydown"]) {
  addEventListener(type, ({ target }) => (hasActed ||= Boolean(target.closest("#main"))), { capture: true });
}

// JupyterLite has no event for the moment at which it sets this.
while (!window.jupyterapp) await new Promise((resolve) => setTimeout(resolve, 100));
const { commands, restored, shell } = window.jupyterapp;

commands.commandExecuted.connect((_, { id }) => {
  if (!id.includes("interrupt") || shell.currentWidget?.sessionContext?.session?.kernel?.status !== "busy") return;
  const { sessionContext } = shell.currentWidget;
  notify(CANNOT_INTERRUPT, button("Restart the kernel", () => sessionContext.restartKernel()));
});

/** On a phone the View menu still opens the side panels, and opening a notebook closes them. */
function makeRoom() {
  if (!NARROW.matches) return;
  if (!shell.leftCollapsed) shell.collapseLeft();
  if (!shell.rightCollapsed) shell.collapseRight();
}

function fitScreen() {
  makeRoom();
  for (const side of ["left", "right"]) {
    // Only JupyterLab has these bars.
    if (shell.isSideTabBarVisible?.(side) === NARROW.matches) shell.toggleSideTabBarVisibility(side);
  }
}

await restored;
NARROW.addEventListener("change", fitScreen);
shell.currentChanged.connect(makeRoom);
// JupyterLab opens its file browser late in a first visit. Only what the visitor opens may stay.
shell.layoutModified?.connect(() => hasActed || makeRoom());
fitScreen();
