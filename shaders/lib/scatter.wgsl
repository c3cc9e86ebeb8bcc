// Updates of one element that other threads may be updating too.
// Assumes: the kernel binds `destination: array<atomic<u32>>`.

// Replaces the masked bits atomically, so that racing writes never mix. Any writer may win, so one that sees
// the element change gives up: a single successful write ends every contending loop.
fn replace_bits(word: u32, mask: u32, bits: u32) {
    var seen = atomicLoad(&destination[word]);
    let original = seen & mask;
    while (seen & mask) == original && original != bits {
        let swap = atomicCompareExchangeWeak(&destination[word], seen, (seen & ~mask) | bits);
        if swap.exchanged { break; }
        seen = swap.old_value;
    }
}

// `seed` must differ from that of every other update.
fn accumulate_f32(position: u32, value: f32, seed: u32) {
    var seen = atomicLoad(&destination[position]);
    // Of n contending threads one succeeds each round, so retrying until success would cost n * n attempts.
    for (var attempt = 0u; attempt < 2u; attempt++) {
        let sum = bitcast<u32>(bitcast<f32>(seen) + value);
        let swap = atomicCompareExchangeWeak(&destination[position], seen, sum);
        if swap.exchanged { return; }
        seen = swap.old_value;
    }
    accumulate_by_exchange(position, value, seed);
}

// The word and what the threads hold always add up to the total. On the toss of a coin, a thread either
// takes the word's value and leaves it vacant, or swaps its own for it, and is done if it was vacant.
// Every swap that follows a take, by any threads, ends one of them: n threads need about 4 * n exchanges,
// and none waits for another.
fn accumulate_by_exchange(position: u32, value: f32, seed: u32) {
    const VACANT = F32_SIGN_BIT; // -0, which alone leaves every sum as it is
    var held = bitcast<u32>(value);
    for (var toss = scrambled(seed); held != VACANT; toss++) {
        let takes = scrambled(toss) >= 0x80000000u;
        let found = atomicExchange(&destination[position], select(held, VACANT, takes));
        held = select(found, bitcast<u32>(bitcast<f32>(held) + bitcast<f32>(found)), takes);
    }
}

// A bijective hash, in which neighbouring numbers give unrelated high bits.
fn scrambled(number: u32) -> u32 {
    const GOLDEN = 0x9e3779b9u; // 2^32 over the golden ratio
    let once = number * GOLDEN;
    let twice = (once ^ (once >> 15u)) * GOLDEN;
    return (twice ^ (twice >> 13u)) * GOLDEN;
}

fn accumulate_c64(position: u32, value: vec2<f32>, seed: u32) {
    accumulate_f32(2u * position, value.x, seed);
    accumulate_f32(2u * position + 1u, value.y, seed);
}

fn accumulate_i32(position: u32, value: i32) {
    atomicAdd(&destination[position], bitcast<u32>(value));
}

// Each addition carries its own overflow, so the halves agree once all have run.
fn accumulate_i64(position: u32, value: vec2<u32>) {
    let before = atomicAdd(&destination[2u * position], value.x);
    atomicAdd(&destination[2u * position + 1u], value.y + u32(before + value.x < before));
}
