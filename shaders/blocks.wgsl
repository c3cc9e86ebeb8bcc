// Decodes quantized weights where they lie, four at a time. A block starts at a byte address, and holds
// one run of 32 weights, or eight in the K formats. `quad` counts fours within a run. A kernel that
// unrolls over a run leaves the compiler to load each word and scale once.
// Assumes:  blocks start at even addresses, and at multiples of 4 if that divides their size.
// Prelude:  fn block_word(i) -> u32; fn row_start(row) -> u32, in bytes; const BLOCK_BYTES, BLOCK_RUNS;
//           fn decode, which calls one of the `decode_*` below.

fn weight_quad(row: u32, run: u32, quad: u32) -> vec4<f32> {
    return decode(row_start(row) + (run / BLOCK_RUNS) * BLOCK_BYTES, run % BLOCK_RUNS, quad);
}

// Word `index` of those from a byte address, which may straddle two of the buffer's.
fn word_at(address: u32, index: u32) -> u32 {
    let first = block_word((address >> 2u) + index);
    if BLOCK_BYTES % 4u == 0u {
        return first;
    }
    let second = block_word((address >> 2u) + (index + 1u));
    return select(first, (first >> 16u) | (second << 16u), (address & 2u) != 0u);
}

fn half_word_at(address: u32) -> u32 { return block_word(address >> 2u) >> (8u * (address & 2u)); }

fn bytes_of(word: u32) -> vec4<f32> {
    return vec4<f32>(bitcast<vec4<i32>>((vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu)));
}

fn nibbles(word: u32, high: u32) -> u32 { return (word >> (4u * high)) & 0x0f0f0f0fu; }

// 16 bytes: the first 16 codes in their low halves, and the rest in their high halves.
fn four_bit_codes(address: u32, quad: u32) -> u32 { return nibbles(word_at(address, quad % 4u), quad / 4u); }

// A word with every code's fifth bit, then the 16 bytes of the other four.
fn five_bit_codes(address: u32, quad: u32) -> u32 {
    let fifth = (word_at(address, 0u) >> (4u * quad)) & 15u;
    return nibbles(word_at(address, 1u + quad % 4u), quad / 4u) | ((fifth * 0x02040810u) & 0x10101010u);
}

// The _0 formats start with a float16 scale, and the _1 formats with a scale and an offset.

fn decode_q4_0(block: u32, run: u32, quad: u32) -> vec4<f32> {
    return decode_f16(half_word_at(block)) * (bytes_of(four_bit_codes(block + 2u, quad)) - 8.0);
}

fn decode_q5_0(block: u32, run: u32, quad: u32) -> vec4<f32> {
    return decode_f16(half_word_at(block)) * (bytes_of(five_bit_codes(block + 2u, quad)) - 16.0);
}

fn decode_q8_0(block: u32, run: u32, quad: u32) -> vec4<f32> {
    return decode_f16(half_word_at(block)) * (bytes_of(word_at(block + 2u, quad) ^ 0x80808080u) - 128.0);
}

fn decode_q4_1(block: u32, run: u32, quad: u32) -> vec4<f32> {
    let affine = decode_f16_pair(word_at(block, 0u));
    return affine.x * bytes_of(four_bit_codes(block + 4u, quad)) + affine.y;
}

fn decode_q5_1(block: u32, run: u32, quad: u32) -> vec4<f32> {
    let affine = decode_f16_pair(word_at(block, 0u));
    return affine.x * bytes_of(five_bit_codes(block + 4u, quad)) + affine.y;
}

// Q4_K and Q5_K start with two float16 factors, then a 6-bit scale and minimum for each run. Those of
// the last four runs have their low bits in the third word, and their high bits above the first four's.
fn two_level(block: u32, run: u32, codes: u32) -> vec4<f32> {
    let shift = 8u * (run % 4u);
    let early = vec2(word_at(block, 1u), word_at(block, 2u)) >> vec2(shift);
    let low_bits = (vec2(word_at(block, 3u)) >> vec2(shift, shift + 4u)) & vec2(15u);
    let levels = select(early & vec2(63u), low_bits | ((early >> vec2(2u)) & vec2(48u)), run >= 4u);
    let affine = decode_f16_pair(word_at(block, 0u)) * vec2<f32>(bitcast<vec2<i32>>(levels));
    return affine.x * bytes_of(codes) - affine.y;
}

// Each 32 bytes hold two runs.
fn decode_q4_k(block: u32, run: u32, quad: u32) -> vec4<f32> {
    return two_level(block, run, nibbles(word_at(block + 16u + 32u * (run / 2u), quad), run % 2u));
}

// Before those, 32 bytes have one bit for each run.
fn decode_q5_k(block: u32, run: u32, quad: u32) -> vec4<f32> {
    let low = nibbles(word_at(block + 48u + 32u * (run / 2u), quad), run % 2u);
    let fifth = (word_at(block + 16u, quad) >> run) & 0x01010101u;
    return two_level(block, run, low | (fifth << 4u));
}

// 128 bytes of low halves, 64 of high pairs, an int8 scale for each 16 weights, and a float16 factor.
fn decode_q6_k(block: u32, run: u32, quad: u32) -> vec4<f32> {
    let side = run / 4u;
    let low = nibbles(word_at(block + 64u * side + 32u * (run % 2u), quad), (run / 2u) % 2u);
    let high = (word_at(block + 128u + 32u * side, quad) >> (2u * (run % 4u))) & 0x03030303u;
    let level = from_bits_int8(half_word_at(block + 192u + 2u * run) >> (8u * (quad / 4u)));
    return (decode_f16(half_word_at(block + 208u)) * f32(level)) * (bytes_of(low | (high << 4u)) - 32.0);
}

// The wide formats start with a float32 scale and zero point.
fn wide(block: u32, codes: u32) -> vec4<f32> {
    return bitcast<f32>(word_at(block, 0u)) * (bytes_of(codes) - bitcast<f32>(word_at(block, 1u)));
}

fn decode_wide_4(block: u32, run: u32, quad: u32) -> vec4<f32> {
    return wide(block, four_bit_codes(block + 8u, quad));
}

fn decode_wide_8(block: u32, run: u32, quad: u32) -> vec4<f32> { return wide(block, word_at(block + 8u, quad)); }
