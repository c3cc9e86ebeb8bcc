"""OpenAI's chat API over one model, for `wgpu-tensor api`. Needs the `api` extra."""
