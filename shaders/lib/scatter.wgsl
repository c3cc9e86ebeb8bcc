// Updates of one element that other threads may be updating too.
// Assumes: the kernel binds `destination: array<atomic<u32>>`.

// Swaps all the bits at once, so that of two racing writers one wins whole.
fn replace_bits(word: u32, mask: u32, bits: u32) {
    var seen = atomicLoad(&destination[word]);
    loop {
        let swap = atomicCompareExchangeWeak(&destination[word], seen, (seen & ~mask) | bits);
        if swap.exchanged { break; }
        seen = swap.old_value;
    }
}

fn accumulate_f32(position: u32, value: f32) {
    var seen = atomicLoad(&destination[position]);
    loop {
        let sum = bitcast<u32>(bitcast<f32>(seen) + value);
        let swap = atomicCompareExchangeWeak(&destination[position], seen, sum);
        if swap.exchanged { break; }
        seen = swap.old_value;
    }
}

fn accumulate_c64(position: u32, value: vec2<f32>) {
    accumulate_f32(2u * position, value.x);
    accumulate_f32(2u * position + 1u, value.y);
}

fn accumulate_i32(position: u32, value: i32) {
    atomicAdd(&destination[position], bitcast<u32>(value));
}

// Each addition carries its own overflow, so the halves agree once all have run.
fn accumulate_i64(position: u32, value: vec2<u32>) {
    let before = atomicAdd(&destination[2u * position], value.x);
    atomicAdd(&destination[2u * position + 1u], value.y + u32(before + value.x < before));
}
