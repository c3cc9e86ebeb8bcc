// Complex numbers, for the kernels that scalar_real.wgsl also serves.

alias Scalar = vec2<f32>;
alias ScalarBits = vec2<u32>;

fn scalar_of(parts: vec2<f32>) -> Scalar { return parts; }
fn parts_of(x: Scalar) -> vec2<f32> { return x; }
fn conjugate(x: Scalar) -> Scalar { return conj_c64(x); }
fn times(a: Scalar, b: Scalar) -> Scalar { return mul_c64(a, b); }
fn over(a: Scalar, b: Scalar) -> Scalar { return div_c64(a, b); }
fn same(a: Scalar, b: Scalar) -> bool { return eq_c64(a, b); }

// Not the modulus: this is the size by which LAPACK chooses a pivot.
fn magnitude(x: Scalar) -> f32 { return abs_f32(abs_f32(x.x) + abs_f32(x.y)); }
