// Integer ops on i32 with PyTorch's results. Overflow wraps; division by zero gives an arbitrary value.

fn where_i32(condition: bool, a: i32, b: i32) -> i32 { return select(b, a, condition); }

fn neg_i32(x: i32) -> i32 { return -x; }
fn abs_i32(x: i32) -> i32 { return abs(x); }
fn sign_i32(x: i32) -> i32 { return clamp(x, -1, 1); }
fn add_i32(a: i32, b: i32) -> i32 { return a + b; }
fn sub_i32(a: i32, b: i32) -> i32 { return a - b; }
fn mul_i32(a: i32, b: i32) -> i32 { return a * b; }
fn maximum_i32(a: i32, b: i32) -> i32 { return max(a, b); }
fn minimum_i32(a: i32, b: i32) -> i32 { return min(a, b); }

fn eq_i32(a: i32, b: i32) -> bool { return a == b; }
fn ne_i32(a: i32, b: i32) -> bool { return a != b; }
fn lt_i32(a: i32, b: i32) -> bool { return a < b; }
fn le_i32(a: i32, b: i32) -> bool { return a <= b; }

fn bitwise_not_i32(x: i32) -> i32 { return ~x; }
fn bitwise_and_i32(a: i32, b: i32) -> i32 { return a & b; }
fn bitwise_or_i32(a: i32, b: i32) -> i32 { return a | b; }
fn bitwise_xor_i32(a: i32, b: i32) -> i32 { return a ^ b; }

// A count that is negative or too large shifts every bit out.
fn shift_left_i32(a: i32, b: i32) -> i32 { return select(0, a << (u32(b) & 31u), u32(b) < 32u); }
fn shift_right_i32(a: i32, b: i32) -> i32 { return a >> min(u32(b), 31u); }

fn trunc_divide_i32(a: i32, b: i32) -> i32 { return a / b; }

// NVIDIA's Vulkan driver gets the remainder operator wrong for negative operands.
fn fmod_i32(a: i32, b: i32) -> i32 { return a - (a / b) * b; }

// Whether the division that left `rest` rounded its quotient up.
fn truncated_upward_i32(rest: i32, divisor: i32) -> bool { return (rest != 0) & ((rest ^ divisor) < 0); }

fn floor_divide_i32(a: i32, b: i32) -> i32 { return a / b - i32(truncated_upward_i32(fmod_i32(a, b), b)); }

fn remainder_i32(a: i32, b: i32) -> i32 {
    let rest = fmod_i32(a, b);
    return rest + select(0, b, truncated_upward_i32(rest, b));
}

fn pow_i32(a: i32, b: i32) -> i32 {
    if (b < 0) {
        return select(0, select(1, a, (b & 1) != 0), (a == 1) | (a == -1));
    }
    var result = 1;
    var square = a;
    for (var bits = b; bits != 0; bits >>= 1u) {
        result *= select(1, square, (bits & 1) != 0);
        square *= square;
    }
    return result;
}

// Euclid's algorithm, in at most 46 iterations.
fn gcd_i32(a: i32, b: i32) -> i32 {
    var pair = vec2(u32(abs(a)), u32(abs(b)));
    while (pair.y != 0u) {
        pair = vec2(pair.y, pair.x - (pair.x / pair.y) * pair.y);
    }
    return i32(pair.x);
}
