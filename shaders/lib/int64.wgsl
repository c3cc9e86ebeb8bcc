// Integer ops on i64, held as vec2<u32> (x low, y high), with PyTorch's results. Overflow wraps; division
// by zero gives an arbitrary value. Helpers that end in _u64 read the same words as unsigned.

fn where_i64(condition: bool, a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(b, a, condition); }
fn signbit_i64(x: vec2<u32>) -> bool { return x.y >= 0x80000000u; }
fn negated_where_i64(condition: bool, x: vec2<u32>) -> vec2<u32> { return select(x, neg_i64(x), condition); }

fn neg_i64(x: vec2<u32>) -> vec2<u32> { return sub_i64(vec2(0u), x); }
fn abs_i64(x: vec2<u32>) -> vec2<u32> { return negated_where_i64(signbit_i64(x), x); }

fn sign_i64(x: vec2<u32>) -> vec2<u32> {
    return select(i64_from_bool(bool_from_i64(x)), vec2(0xffffffffu), signbit_i64(x));
}

fn add_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn sub_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }

// All 64 bits of a * b.
fn wide_product_u32(a: u32, b: u32) -> vec2<u32> {
    let a_low = a & 0xffffu;
    let b_low = b & 0xffffu;
    let a_high = a >> 16u;
    let b_high = b >> 16u;
    let first = a_high * b_low + ((a_low * b_low) >> 16u);
    let second = a_low * b_high + (first & 0xffffu);
    return vec2(a * b, a_high * b_high + (first >> 16u) + (second >> 16u));
}

fn mul_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return wide_product_u32(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x);
}

fn lt_u64(a: vec2<u32>, b: vec2<u32>) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }
fn eq_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return all(a == b); }
fn ne_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return any(a != b); }
fn lt_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y); }
fn le_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return !lt_i64(b, a); }
fn maximum_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, lt_i64(a, b)); }
fn minimum_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(b, a, lt_i64(a, b)); }

fn bitwise_not_i64(x: vec2<u32>) -> vec2<u32> { return ~x; }
fn bitwise_and_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a & b; }
fn bitwise_or_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a | b; }
fn bitwise_xor_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a ^ b; }

// These two take a count below 64. Bits cross between the words in two steps, as a shift by 32 would wrap.
fn shifted_left_u64(x: vec2<u32>, count: u32) -> vec2<u32> {
    let within = count & 31u;
    let low = x.x << within;
    let high = (x.y << within) | ((x.x >> 1u) >> (31u - within));
    return select(vec2(low, high), vec2(0u, low), count >= 32u);
}

fn shifted_right_u64(x: vec2<u32>, count: u32) -> vec2<u32> {
    let within = count & 31u;
    let high = x.y >> within;
    let low = (x.x >> within) | ((x.y << 1u) << (31u - within));
    return select(vec2(low, high), vec2(high, 0u), count >= 32u);
}

fn leading_zeros_u64(x: vec2<u32>) -> u32 {
    return countLeadingZeros(select(x.y, x.x, x.y == 0u)) + select(0u, 32u, x.y == 0u);
}

// A count that is negative or too large shifts every bit out.
fn shift_left_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(vec2(0u), shifted_left_u64(a, b.x), lt_u64(b, vec2(64u, 0u)));
}

fn shift_right_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let fill = vec2(u32(i32(a.y) >> 31u));
    return select(fill, shifted_right_u64(a ^ fill, b.x) ^ fill, lt_u64(b, vec2(64u, 0u)));
}

// The quotient in xy and the remainder in zw. Long division takes one iteration for each bit of the quotient.
fn divided_u64(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
    if ((a.y | b.y) == 0u) {
        let low = a.x / b.x;
        return vec4(low, 0u, a.x - low * b.x, 0u);
    }
    var quotient = vec2(0u);
    var rest = a;
    for (var place = i32(leading_zeros_u64(b)) - i32(leading_zeros_u64(a)); place >= 0; place--) {
        let multiple = shifted_left_u64(b, u32(place));
        let fits = !lt_u64(rest, multiple);
        rest = select(rest, sub_i64(rest, multiple), fits);
        quotient = shifted_left_u64(quotient, 1u) | i64_from_bool(fits);
    }
    return vec4(quotient, rest);
}

fn truncating_division_i64(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
    let magnitudes = divided_u64(abs_i64(a), abs_i64(b));
    let quotient = negated_where_i64(signbit_i64(a ^ b), magnitudes.xy);
    return vec4(quotient, negated_where_i64(signbit_i64(a), magnitudes.zw));
}

fn flooring_division_i64(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
    let truncated = truncating_division_i64(a, b);
    let lowered = vec4(sub_i64(truncated.xy, vec2(1u, 0u)), add_i64(truncated.zw, b));
    return select(truncated, lowered, bool_from_i64(truncated.zw) & signbit_i64(a ^ b));
}

fn trunc_divide_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return truncating_division_i64(a, b).xy; }
fn fmod_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return truncating_division_i64(a, b).zw; }
fn floor_divide_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return flooring_division_i64(a, b).xy; }
fn remainder_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return flooring_division_i64(a, b).zw; }

fn pow_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let one = vec2(1u, 0u);
    if (signbit_i64(b)) {
        return select(vec2(0u), select(one, a, (b.x & 1u) != 0u), eq_i64(abs_i64(a), one));
    }
    var result = one;
    var square = a;
    for (var bits = b; bool_from_i64(bits); bits = shifted_right_u64(bits, 1u)) {
        result = mul_i64(result, select(one, square, (bits.x & 1u) != 0u));
        square = mul_i64(square, square);
    }
    return result;
}

// Euclid's algorithm, in about 250 iterations at most, those of the divisions included.
fn gcd_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    var pair = vec4(abs_i64(a), abs_i64(b));
    while (bool_from_i64(pair.zw)) {
        pair = vec4(pair.zw, divided_u64(pair.xy, pair.zw).zw);
    }
    return pair.xy;
}
