// Small things that many kernels need.

const LOWEST_F32 = -0x1.fffffep+127f;

// A grid past 65,535 workgroups is folded into two dimensions, and may then hold a few too many.
fn flat_group(group: vec3<u32>, grid: vec3<u32>) -> u32 { return group.x + group.y * grid.x; }

fn ceil_div(top: u32, bottom: u32) -> u32 { return (top + bottom - 1u) / bottom; }

// Which of a vec4's components are among the first `count`.
fn vec4_lanes(count: u32) -> vec4<bool> { return vec4(0u, 1u, 2u, 3u) < vec4(count); }

// Component i % 4. FXC would index a vector by a dot product, which spreads a NaN from any component.
fn lane_of(values: vec4<f32>, i: u32) -> f32 {
    let pair = select(values.xy, values.zw, (i & 2u) != 0u);
    return select(pair.x, pair.y, (i & 1u) != 0u);
}

fn vec4_sum(values: vec4<f32>) -> f32 { return (values.x + values.y) + (values.z + values.w); }

// May drop a NaN.
fn vec4_max(values: vec4<f32>) -> f32 { return max(max(values.x, values.y), max(values.z, values.w)); }

// `top / bottom`, from the bits of the float 1 / bottom. Exact for a top below 2^21, and several times
// quicker than an integer division, which no GPU has in hardware.
fn small_quotient(top: u32, reciprocal: u32) -> u32 {
    return bitcast<u32>(i32((f32(bitcast<i32>(top)) + 0.5) * bitcast<f32>(reciprocal)));
}

// `dot4I8Packed`, for compilers that lack it.
fn dot4_of_bytes(a: u32, b: u32) -> i32 {
    let to_top = vec4(24u, 16u, 8u, 0u);
    return dot(bitcast<vec4<i32>>(vec4(a) << to_top) >> vec4(24u), bitcast<vec4<i32>>(vec4(b) << to_top) >> vec4(24u));
}

// exp(x) for a softmax's weights, where x is at most about zero. The built-in is within 3 + 2|x| ULP, so it is
// inaccurate only for negligible terms. The test is on the bits, which keeps a NaN and drops a -inf.
fn decay(x: vec4<f32>) -> vec4<f32> {
    let lowest = 0xc2ae0000u; // -87
    let vanishes = bitcast<vec4<u32>>(x) - lowest <= vec4(0xff800000u - lowest);
    return select(exp2(x * F32_LOG2_E), vec4(0.0), vanishes);
}

// An optimization barrier: a zero that no compiler can fold. Each kernel's own reads a parameter.
fn unseen_zero() -> u32 { return 0u; }

// A weighted sum over its weights' total, or zero where nothing had any weight.
fn averaged(sum: vec4<f32>, total: f32) -> vec4<f32> { return sum * (1.0 / where_f32(iszero_f32(total), 1.0, total)); }
