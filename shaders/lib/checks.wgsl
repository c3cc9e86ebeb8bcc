// Checks of data that only the GPU has seen. The first that fails is raised at the next read-back.
// The fault word holds the fault's kind in bits 0-3, its call site in 4-19, and in 20-31 the number of the
// first gate (the test before an optimizer's step) that found it set.
// Assumes: the kernel binds `faults: atomic<u32>`.

const FAULT_BAD_INDEX = 1u;

// An index as a position. A negative or huge one lies beyond every tensor.
fn position_i32(index: i32) -> u32 { return bitcast<u32>(index); }
fn position_i64(index: vec2<u32>) -> u32 { return select(0xffffffffu, index.x, index.y == 0u); }

fn check_position(position: u32, size: u32, site: u32) -> bool {
    check(position < size, FAULT_BAD_INDEX, site);
    return position < size;
}

fn check(holds: bool, fault: u32, site: u32) {
    if !holds {
        // If threads race here, the kind and the site still come from one of them.
        if atomicLoad(&faults) == 0u { atomicMax(&faults, fault | (site << 4u)); }
    }
}

// Whether no check has failed. One thread runs this, in a dispatch with no checks.
fn pass_gate(number: u32) -> bool {
    let word = atomicLoad(&faults);
    if word != 0u && (word >> 20u) == 0u { atomicOr(&faults, number << 20u); }
    return word == 0u;
}
