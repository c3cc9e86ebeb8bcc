// Small things that many kernels need.

const LOWEST_F32 = -0x1.fffffep+127f;

// A grid past 65,535 workgroups is folded into two dimensions, and may then hold a few too many.
fn flat_group(group: vec3<u32>, grid: vec3<u32>) -> u32 { return group.x + group.y * grid.x; }

fn ceil_div(top: u32, bottom: u32) -> u32 { return (top + bottom - 1u) / bottom; }

// Which of a quad's four lanes are among the first `count`.
fn quad_lanes(count: u32) -> vec4<bool> { return vec4(0u, 1u, 2u, 3u) < vec4(count); }

fn quad_sum(quad: vec4<f32>) -> f32 { return (quad.x + quad.y) + (quad.z + quad.w); }

// May drop a NaN.
fn quad_max(quad: vec4<f32>) -> f32 { return max(max(quad.x, quad.y), max(quad.z, quad.w)); }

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
