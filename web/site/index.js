// Asks the browser for its adapter directly, so that the front page need not download Python.
import { showAdapter, showError } from "./shell.js";

async function main() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  const info = adapter?.info;
  const name = info && (info.description || `${info.vendor} ${info.architecture}`.trim() || "unnamed");
  showAdapter(name, "The demos use NumPy on the CPU instead, except those with a WGSL kernel of their own.");
}

main().catch(showError);
