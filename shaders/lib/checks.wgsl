// Checks of data that only the GPU has seen. A failed one sets a bit that the next read-back raises.
// Assumes: the kernel binds `faults: atomic<u32>`.

const FAULT_BAD_INDEX = 1u;

// An index as a position. A negative or huge one lies beyond every tensor.
fn position_i32(index: i32) -> u32 { return bitcast<u32>(index); }
fn position_i64(index: vec2<u32>) -> u32 { return select(0xffffffffu, index.x, index.y == 0u); }

fn check_position(position: u32, size: u32) -> bool {
    check(position < size, FAULT_BAD_INDEX);
    return position < size;
}

fn check(holds: bool, fault: u32) {
    if !holds { atomicOr(&faults, fault); }
}
