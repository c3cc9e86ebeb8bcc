// Counts the compute passes that reached their end. macOS can stop one without wgpu noticing.
// Dispatch: one thread, last in each pass.

@group(0) @binding(1) var<storage, read_write> passes: u32;

@compute @workgroup_size(1)
fn main() {
    passes += 1u;
}
