// Replaces lib/packing.wgsl's rounding to float16, on a device whose native conversion has tested exact.
// Assumes:  the shader-f16 feature.

// Optimization barriers, on x and on the factor of one, keep a compiler from folding either conversion away.
fn narrow_f16(x: f32) -> f32 {
    let one = f16(bitcast<f32>(0x3f800000u | unseen_zero()));
    return f32(f16(barrier_left_f32(x)) * one);
}

// Some GPUs pack by truncating, which is exact for a value that is rounded already.
fn encode_f16(x: f32) -> u32 { return pack2x16float(vec2(narrow_f16(x), 0.0)); }
