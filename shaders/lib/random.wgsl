// Counter-based random bits: Threefry-2x32 with 20 rounds, from Salmon, Moraes, Dror and Shaw,
// "Parallel random numbers: as easy as 1, 2, 3". The rounds are written out so that no loop is needed.

fn threefry_round(state: vec2<u32>, rotation: u32) -> vec2<u32> {
    let sum = state.x + state.y;
    return vec2(sum, sum ^ ((state.y << rotation) | (state.y >> (32u - rotation))));
}

fn threefry_four_rounds(state: vec2<u32>, rotations: vec4<u32>) -> vec2<u32> {
    let halfway = threefry_round(threefry_round(state, rotations.x), rotations.y);
    return threefry_round(threefry_round(halfway, rotations.z), rotations.w);
}

fn random_bits_i64(key: vec2<u32>, counter: vec2<u32>) -> vec2<u32> {
    let even = vec4(13u, 15u, 26u, 6u);
    let odd = vec4(17u, 29u, 16u, 24u);
    let parity = key.x ^ key.y ^ 0x1bd11bdau;
    var state = counter + key;
    state = threefry_four_rounds(state, even) + vec2(key.y, parity + 1u);
    state = threefry_four_rounds(state, odd) + vec2(parity, key.x + 2u);
    state = threefry_four_rounds(state, even) + vec2(key.x, key.y + 3u);
    state = threefry_four_rounds(state, odd) + vec2(key.y, parity + 4u);
    return threefry_four_rounds(state, even) + vec2(parity, key.x + 5u);
}
