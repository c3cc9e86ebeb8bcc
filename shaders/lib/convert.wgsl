// Casts between f32, i32, i64, bool and c64. Floats truncate toward zero, and NaN or a float out of range
// gives the smallest integer, as PyTorch does on x86. Complex values lose their imaginary part.

fn f32_from_i32(x: i32) -> f32 { return f32(x); }
fn f32_from_bool(x: bool) -> f32 { return f32(x); }
fn f32_from_c64(z: vec2<f32>) -> f32 { return z.x; }

fn f32_from_i64(x: vec2<u32>) -> f32 {
    let magnitude = abs_i64(x);
    let zeros = leading_zeros_u64(magnitude);
    let aligned = shifted_left_u64(magnitude, zeros);
    // Bits below the top 31 matter only in breaking a tie.
    let sticky = u32(((aligned.y & 1u) | aligned.x) != 0u);
    let significand = shifted_to_nearest_even((aligned.y >> 1u) | sticky, 7u);
    // The significand's leading bit, and any carry from rounding, add to the exponent.
    let bits = select(((189u - zeros) << 23u) + significand, 0u, zeros == 64u);
    return bitcast<f32>(bits | (x.y & F32_SIGN_BIT));
}

fn i32_from_i64(x: vec2<u32>) -> i32 { return i32(x.x); }
fn i32_from_bool(x: bool) -> i32 { return i32(x); }
fn i32_from_c64(z: vec2<f32>) -> i32 { return i32_from_f32(z.x); }
fn i32_from_f32(x: f32) -> i32 { return select(i32(-2147483648), i32(x), last_place_f32(x) < 8); }

fn i64_from_i32(x: i32) -> vec2<u32> { return vec2(u32(x), u32(x >> 31u)); }
fn i64_from_bool(x: bool) -> vec2<u32> { return vec2(u32(x), 0u); }
fn i64_from_c64(z: vec2<f32>) -> vec2<u32> { return i64_from_f32(z.x); }

fn i64_from_f32(x: f32) -> vec2<u32> {
    let place = last_place_f32(x);
    let whole = significand_f32(x) >> u32(clamp(-place, 0, 31));
    let magnitude = shifted_left_u64(vec2(whole, 0u), u32(max(place, 0)));
    return select(vec2(0u, 0x80000000u), negated_where_i64(signbit_f32(x), magnitude), place < 40);
}

fn bool_from_f32(x: f32) -> bool { return !iszero_f32(x); }
fn bool_from_i32(x: i32) -> bool { return x != 0; }
fn bool_from_i64(x: vec2<u32>) -> bool { return (x.x | x.y) != 0u; }
fn bool_from_c64(z: vec2<f32>) -> bool { return bool_from_f32(z.x) | bool_from_f32(z.y); }

fn c64_from_f32(x: f32) -> vec2<f32> { return vec2(x, 0.0); }
fn c64_from_i32(x: i32) -> vec2<f32> { return vec2(f32_from_i32(x), 0.0); }
fn c64_from_i64(x: vec2<u32>) -> vec2<f32> { return vec2(f32_from_i64(x), 0.0); }
fn c64_from_bool(x: bool) -> vec2<f32> { return vec2(f32_from_bool(x), 0.0); }
