// Stands around each index of a kernel that is being audited. See wgpu_tensor/_kernels/audit.py.
// Assumes: the kernel binds `faults: atomic<u32>`.

const FAULT_STRAY_ACCESS = 8u;

fn audited(index: u32, length: u32) -> u32 {
    if index >= length { atomicOr(&faults, FAULT_STRAY_ACCESS); }
    return index;
}
