// Finite numbers of about 34 bits, for steps whose rounding error a later step would magnify.
// A value is x + y. The head x has 12 bits, so that a product of heads is exact with or without fma.

fn extended_head(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) & 0xfffff000u); }
fn extended_split(x: f32) -> vec2<f32> { return vec2(extended_head(x), fenced_f32(x - extended_head(x))); }
fn extended_rounded(a: vec2<f32>) -> f32 { return fenced_f32(a.x + a.y); }

// `large` must be zero or at least as large as `small`.
fn extended_sum(large: f32, small: vec2<f32>) -> vec2<f32> {
    let head = extended_head(large + extended_rounded(small));
    return vec2(head, fenced_f32(fenced_f32(fenced_f32(large - head) + small.x) + small.y));
}

fn extended_product(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    let large = fenced_f32(a.x * b.x);
    let small = fenced_f32(a.x * b.y + a.y * extended_rounded(b));
    let head = extended_head(large + small);
    return vec2(head, fenced_f32(fenced_f32(large - head) + small));
}
