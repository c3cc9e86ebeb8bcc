"""The lint finds each trap. tests/system/browser/test_generated_wgsl.py runs it on every shader."""

import pytest
from support.wgsl_lint import lint

BUFFERS = "".join(f"@group(0) @binding({n}) var<storage, read> b{n}: array<u32>;" for n in range(9))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("fn f(a: i32, b: i32) -> i32 { return a % b; }", "may be signed"),
        ("fn f(a: u32) -> i32 { let b = i32(a + 1u) >> 2u; return b % 3; }", "may be signed"),
        ("fn f(x: f32) -> f32 { return x % 3.0; }", "may be signed"),
        ("fn f(x: f32) -> f32 { return tanh(x); }", "built-in tanh"),
        ("fn f(x: f32) -> f32 { return pow(x, 2.0); }", "built-in pow"),
        ("fn f(x: f32) -> bool { return x != x; }", "NaN test"),
        ("fn f() -> f32 { return bitcast<f32>(0x7f800000u); }", "not finite"),
        (
            "fn f(c: bool) -> f32 { return bitcast<f32>(select(0u, F32_NAN_BITS, c)); }",
            "can see are not finite",
        ),
        ("fn f(x: f32) -> bool { return bitcast<u32>(x) == 0xff800000u; }", "can see are not finite"),
        ("fn f(c: bool) -> f32 { return select(-infinity_f32(), 0.0, c); }", "own marker"),
        ("fn identity() -> f32 { return nan_f32(); }", "own marker"),
        ("fn unseen_zero() -> u32 { return 0u; } @compute fn main() {}", "the compiler can see"),
        ("const HUGE = 3.4028235e38;", "not finite"),
        ("fn f(x: u32) -> u32 { return x / 0u; }", "literal zero"),
        ("enable f16;", "optional feature"),
        ("fn f(x: f32) -> f32 { return subgroupAdd(x); }", "optional feature"),
        ("fn f(p: ptr<workgroup, u32>) {}", "pointer parameter"),
        ("fn f() { var v = vec4(0.0); v.xy = vec2(1.0); }", "swizzle"),
        ("fn f(i: u32) { var v = vec4(0.0); v[i] = 1.0; }", "variable index"),
        ("fn f(v: vec4<f32>, i: u32) -> f32 { return v[i]; }", "variable index"),
        ("const N = 2u * 513u; alias E = vec4<f32>; var<workgroup> t: array<E, N>;", "16416 bytes"),
        ("const N = 32u; @compute @workgroup_size(N, 16) fn main() {}", "512 threads"),
        ("fn f() { for (var i = own_lane; i < 9u; i++) {} storageBarrier(); }", "starts by the thread"),
        ("fn both(a: bool, b: bool) -> bool { return a & b; }", "FXC misreads"),
        (BUFFERS, "9 storage buffers"),
    ],
)
def test_finds(source, message):
    (found,) = lint(source)
    assert message in found


def test_accepts_the_safe_forms():
    source = """
        const LANES = 8u;
        fn f(a: u32, x: f32) -> u32 { // pow(x, 2.0) in a comment
            var v = vec4(tanh_f32(x) / 0.5);
            { const k = 1u; v[k] = x; }
            let b = a + 1u;
            return (a + b) % b + (b >> 1u) % LANES + a % params.size;
        }
    """
    assert lint(source) == []
