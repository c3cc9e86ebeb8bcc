// Real numbers, for the kernels that scalar_complex.wgsl also serves.

alias Scalar = f32;
alias ScalarBits = u32;

fn scalar_of(parts: vec2<f32>) -> Scalar { return parts.x; }
fn parts_of(x: Scalar) -> vec2<f32> { return vec2(x, 0.0); }
fn conjugate(x: Scalar) -> Scalar { return x; }
fn times(a: Scalar, b: Scalar) -> Scalar { return a * b; }
fn over(a: Scalar, b: Scalar) -> Scalar { return div_f32(a, b); }
fn same(a: Scalar, b: Scalar) -> bool { return eq_f32(a, b); }
fn magnitude(x: Scalar) -> f32 { return abs_f32(x); }
