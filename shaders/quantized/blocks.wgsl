// Decodes quantized weights straight from their blocks. A block holds one run of 32 weights, or eight in the
// K formats. A run has two halves of four vec4s. Each format gives a vec4's codes, and its half's `Levels`.
// Assumes:  blocks start at even addresses, and at multiples of 4 if that divides their size.
// Prelude:  fn row_start(is_twin, row), in bytes; fn block_word(is_twin, first, i): word first + i;
//           const BLOCK_BYTES, BLOCK_RUNS; fn codes, levels, which call a format's own below;
//           const RUNS: how many a kernel takes at a time, 1, 2 or 4. Several start on a word, and in
//           the K formats they are one side of a block.

// The parts of a run's address are separate fields, so that those known at compile time fold to constants.
struct Run {
    is_twin: bool, // whether it is in the second of two matrices
    word: u32,     // where its block starts,
    skew: u32,     // and 0 or 2 bytes more
    side: u32,     // it is run 4 * side + place of that block
    place: u32,
}

// weight = scale * gain * (code - zero) + offset. Both halves of a run have the same scale and offset.
struct Levels {
    scale: f32,
    gain: f32,
    zero: f32,
    offset: f32,
}

fn find_run(is_twin: bool, start: u32, run: u32) -> Run {
    let distance = (run / BLOCK_RUNS) * BLOCK_BYTES;
    let side = (run % BLOCK_RUNS) / 4u;
    let place = select(0u, run % 4u, BLOCK_RUNS > 1u && RUNS == 1u);
    if BLOCK_BYTES % 4u == 0u || RUNS == 2u {
        return Run(is_twin, start / 4u + distance / 4u, 0u, side, place);
    }
    return Run(is_twin, (start + distance) / 4u, (start + distance) & 2u, side, place);
}

// Run `count` of the RUNS that start with `first`.
fn run_after(first: Run, count: u32) -> Run {
    if BLOCK_RUNS > 1u {
        return Run(first.is_twin, first.word, first.skew, first.side, first.place + count);
    }
    let bytes = count * BLOCK_BYTES;
    return Run(first.is_twin, first.word + bytes / 4u, first.skew + bytes % 4u, 0u, 0u);
}

// The four weights that are `skip` vec4s past `column`, and in the same half of a run. Their row is at
// byte `start`.
fn weight_vec4(start: u32, column: u32, skip: u32) -> vec4<f32> {
    let run = find_run(false, start, column / 32u);
    let half = (column / 16u) % 2u;
    let own = levels(run, half);
    return (own.scale * own.gain) * (codes(run, half, (column / 4u) % 4u + skip) - own.zero) + own.offset;
}

// The same run, with a multiple of 16 bytes counted as part of the block's address.
fn moved(run: Run, bytes: u32) -> Run { return Run(run.is_twin, run.word + bytes / 4u, run.skew, run.side, run.place); }

// The `index`th word from offset `byte` in the block. It may straddle two words of the buffer.
fn word_at(run: Run, byte: u32, index: u32) -> u32 {
    let start = run.skew + byte % 4u;
    let at = run.word + start / 4u;
    let first = block_word(run.is_twin, at, byte / 4u + index);
    if BLOCK_BYTES % 4u == 0u {
        return first;
    }
    // The next word is the next vec4's too, so it costs no load. But there may be none after a block's last.
    let straddles = start % 4u != 0u;
    let is_last = BLOCK_RUNS == 1u && byte + 4u * index + 4u == BLOCK_BYTES;
    let second = block_word(run.is_twin, at, byte / 4u + index + u32(straddles || !is_last));
    return select(first, (first >> 16u) | (second << 16u), straddles);
}

fn half_word_at(run: Run, byte: u32) -> u32 {
    let start = run.skew + byte;
    return block_word(run.is_twin, run.word, start / 4u) >> (8u * (start % 4u));
}

fn scale_at(run: Run, byte: u32) -> f32 { return decode_f16_scale(half_word_at(run, byte)); }

fn bytes_of(word: u32) -> vec4<f32> {
    return vec4<f32>(bitcast<vec4<i32>>((vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu)));
}

fn nibbles(word: u32, high: u32) -> u32 { return (word >> (4u * high)) & 0x0f0f0f0fu; }

// High nibbles are left where they are, as 16 times the code, and the gain makes up for it.
fn nibbles_in_place(word: u32, high: u32) -> vec4<f32> { return bytes_of(word & (0x0f0f0f0fu << (4u * high))); }
fn nibble_gain(high: u32) -> f32 { return select(1.0, 0.0625, high == 1u); }

// A word with every code's fifth bit, then 16 bytes with the first half's codes in their low nibbles.
fn five_bit_codes(run: Run, byte: u32, half: u32, vec_index: u32) -> vec4<f32> {
    let fifth = (word_at(run, byte, 0u) >> (16u * half + 4u * vec_index)) & 15u;
    return bytes_of(nibbles(word_at(run, byte, 1u + vec_index), half) | (((fifth * 0x204081u) << 4u) & 0x10101010u));
}

// The _0 formats start with a float16 scale, and the _1 formats with a scale and an offset.

fn codes_q4_0(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    return nibbles_in_place(word_at(run, 2u, vec_index), half);
}
fn codes_q4_1(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    return nibbles_in_place(word_at(run, 4u, vec_index), half);
}
fn codes_q5_0(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    return five_bit_codes(run, 2u, half, vec_index);
}
fn codes_q5_1(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    return five_bit_codes(run, 4u, half, vec_index);
}

// Made unsigned, which more GPUs convert in one instruction.
fn codes_q8_0(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    return bytes_of(word_at(run, 2u, 4u * half + vec_index) ^ 0x80808080u);
}

fn levels_q4_0(run: Run, half: u32) -> Levels {
    return Levels(scale_at(run, 0u), nibble_gain(half), select(8.0, 128.0, half == 1u), 0.0);
}

fn levels_q4_1(run: Run, half: u32) -> Levels { return Levels(scale_at(run, 0u), nibble_gain(half), 0.0, scale_at(run, 2u)); }
fn levels_q5_0(run: Run, half: u32) -> Levels { return Levels(scale_at(run, 0u), 1.0, 16.0, 0.0); }
fn levels_q5_1(run: Run, half: u32) -> Levels { return Levels(scale_at(run, 0u), 1.0, 0.0, scale_at(run, 2u)); }
fn levels_q8_0(run: Run, half: u32) -> Levels { return Levels(scale_at(run, 0u), 1.0, 128.0, 0.0); }

// Q4_K and Q5_K start with two float16 factors, then a 6-bit scale and minimum for each run. Those of
// the last four runs have their low bits in the third word, and their high bits above the first four's.
fn levels_q5_k(run: Run, half: u32) -> Levels {
    let is_late = run.side == 1u;
    let upper = vec2(word_at(run, 4u, 0u), word_at(run, 4u, 1u)) >> vec2(2u * run.side);
    let lower = vec2(word_at(run, 4u, 2u)) >> vec2(0u, 4u);
    let four = (upper & vec2(select(0x3f3f3f3fu, 0x30303030u, is_late))) | (lower & vec2(select(0u, 0x0f0f0f0fu, is_late)));
    let own = vec2<f32>(bitcast<vec2<i32>>((four >> vec2(8u * run.place)) & vec2(0xffu)));
    return Levels(scale_at(run, 0u) * own.x, 1.0, 0.0, -scale_at(run, 2u) * own.y);
}

fn levels_q4_k(run: Run, half: u32) -> Levels {
    let own = levels_q5_k(run, half);
    return Levels(own.scale, nibble_gain(run.place % 2u), 0.0, own.offset);
}

// From `byte` on, each 32 bytes hold two runs.
fn paired_word(run: Run, byte: u32, half: u32, vec_index: u32) -> u32 {
    return word_at(moved(run, 64u * run.side), byte, 8u * (run.place / 2u) + 4u * half + vec_index);
}

fn codes_q4_k(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    return nibbles_in_place(paired_word(run, 16u, half, vec_index), run.place % 2u);
}

// Before those, 32 bytes have one bit for each run.
fn codes_q5_k(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    let fifth = (word_at(run, 16u, 4u * half + vec_index) >> (4u * run.side + run.place)) & 0x01010101u;
    return bytes_of(nibbles(paired_word(run, 48u, half, vec_index), run.place % 2u) | (fifth << 4u));
}

// 128 bytes of low nibbles, 64 of high pairs of bits, an int8 gain for each half, and a float16 scale.
fn codes_q6_k(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    let low = word_at(moved(run, 64u * run.side), 0u, 8u * (run.place % 2u) + 4u * half + vec_index);
    let high = word_at(moved(run, 32u * run.side), 128u, 4u * half + vec_index) >> (2u * run.place);
    return bytes_of(nibbles(low, run.place / 2u) | ((high & 0x03030303u) << 4u));
}

fn levels_q6_k(run: Run, half: u32) -> Levels {
    let gains = word_at(run, 192u, 2u * run.side + run.place / 2u);
    return Levels(scale_at(run, 208u), f32(from_bits_int8(gains >> (16u * (run.place % 2u) + 8u * half))), 32.0, 0.0);
}

// The wide formats start with a float32 scale and zero point.

fn codes_wide_4(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    return bytes_of(nibbles(word_at(run, 8u, vec_index), half));
}
fn codes_wide_8(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    return bytes_of(word_at(run, 8u, 4u * half + vec_index));
}

fn levels_wide_4(run: Run, half: u32) -> Levels { return levels_wide_8(run, half); }

fn levels_wide_8(run: Run, half: u32) -> Levels {
    return Levels(bitcast<f32>(word_at(run, 0u, 0u)), 1.0, bitcast<f32>(word_at(run, 0u, 1u)), 0.0);
}
