// Reports out-of-bounds indices in an audited kernel. See wgpu_tensor/_executors/webgpu/kernels/audit.py.
// Assumes: the kernel binds `faults: atomic<u32>`, and calls `report_strays` wherever `main` ends.

const FAULT_STRAY_ACCESS = 8u;

var<private> has_strayed: bool;

fn audited(index: u32, length: u32) -> u32 {
    has_strayed |= index >= length;
    return index;
}

fn report_strays() {
    if has_strayed { atomicOr(&faults, FAULT_STRAY_ACCESS); }
}
