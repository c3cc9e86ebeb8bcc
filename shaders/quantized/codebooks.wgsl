// The formats whose 4-bit codes index a table of 16 values. The values are computed, since a table at an
// index that differs by thread costs a load for each weight. A run is 16 bytes, with its first half in the
// low nibbles.
// Prelude:  see blocks.wgsl.

// IQ4's table is -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113. This minimax
// quartic is within 0.44 of each.
fn iq4_values(word: u32, half: u32) -> vec4<f32> {
    let x = bytes_of(nibbles(word, half));
    let quadratic = fma(fma(vec4(0.001586043), x, vec4(0.03108644)), x, vec4(-1.371927));
    return round(fma(fma(quadratic, x, vec4(24.17383)), x, vec4(-126.567)));
}

// IQ4_NL starts with a float16 scale.
fn codes_iq4_nl(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    return iq4_values(word_at(run, 2u, vec_index), half);
}

fn levels_iq4_nl(run: Run, half: u32) -> Levels { return Levels(scale_at(run, 0u), 1.0, 0.0, 0.0); }

// IQ4_XS starts with a float16 scale, then the high two bits of each run's gain, then their low nibbles.
fn codes_iq4_xs(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    return iq4_values(word_at(moved(run, 64u * run.side), 8u, 4u * run.place + vec_index), half);
}

fn levels_iq4_xs(run: Run, half: u32) -> Levels {
    let number = 4u * run.side + run.place;
    let low = (word_at(run, 0u, 1u) >> (4u * number)) & 15u;
    let high = (word_at(run, 0u, 0u) >> (12u + 2u * number)) & 0x30u;
    return Levels(scale_at(run, 0u) * f32(bitcast<i32>(low | high) - 32), 1.0, 0.0, 0.0);
}

// MXFP4 starts with one byte e, for a scale of 2^(e - 128). A code is a sign bit above the index of 0, 1, 2,
// 3, 4, 6, 8 or 12. This gives 16 more than the value, for the four bytes of a word at once.
fn codes_mxfp4(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    // At any skew, the 17 bytes lie in exactly five words.
    let at = run.word + run.skew / 4u;
    let shift = 8u * (run.skew % 4u);
    let early = (block_word(run.is_twin, at, vec_index) >> 8u) >> shift;
    let word = (early | (block_word(run.is_twin, at, vec_index + 1u) << (24u - shift))) >> (4u * half);
    let excess = (word & 0x03030303u) + (word & (word << 1u) & 0x02020202u); // for the indices from 4 on
    let is_large = word & 0x04040404u;
    let magnitudes = (word & 0x07070707u) + (excess & ((is_large << 1u) - (is_large >> 2u)));
    let signs = (word >> 3u) & 0x01010101u;
    return bytes_of(((magnitudes | 0x10101010u) ^ ((signs << 5u) - signs)) + signs);
}

fn exponent_mxfp4(run: Run) -> u32 { return half_word_at(run, 0u) & 0xffu; }

fn levels_mxfp4(run: Run, half: u32) -> Levels {
    let e = exponent_mxfp4(run);
    return Levels(bitcast<f32>(select((e - 1u) << 23u, (e + 1u) << 21u, e < 2u)), 1.0, 16.0, 0.0);
}

// The two least scales are subnormal, and a GPU may flush them. So their weights are built from integers.
fn exact_mxfp4(run: Run, half: u32, vec_index: u32) -> vec4<f32> {
    let e = exponent_mxfp4(run);
    if e >= 2u {
        return run_vec4(run, half, vec_index);
    }
    let units = (codes_mxfp4(run, half, vec_index) - 16.0) * f32(e + 1u); // of 2^-128
    let bits = bitcast<vec4<u32>>(units);
    let subnormal = (bits & vec4(F32_SIGN_BIT)) | (vec4<u32>(abs(units)) << vec4(21u));
    return bitcast<vec4<f32>>(select(bits - vec4(128u << 23u), subnormal, abs(units) < vec4(4.0)));
}
