// Imitates an older browser: takes away what the address names in `without`, before Pyodide looks.
const without = new URLSearchParams(location.search).getAll("without");

if (without.includes("jspi")) {
  delete WebAssembly.Suspending;
  delete WebAssembly.promising;
}
if (without.includes("webgpu")) delete Object.getPrototypeOf(navigator).gpu;
