// What this build of the site has. `wgpu-tensor site --no-notebooks` changes it.
export const HAS_NOTEBOOKS = true;
