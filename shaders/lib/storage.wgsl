// Elements as they lie in buffers. `from_bits_*` reads the low bits of a word and ignores the rest;
// `to_bits_*` leaves the rest zero.

fn from_bits_float32(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn from_bits_float16(bits: u32) -> f32 { return decode_f16(bits); }
fn from_bits_bfloat16(bits: u32) -> f32 { return decode_bf16(bits); }
fn from_bits_int32(bits: u32) -> i32 { return bitcast<i32>(bits); }
fn from_bits_int16(bits: u32) -> i32 { return narrow_i16(bitcast<i32>(bits)); }
fn from_bits_int8(bits: u32) -> i32 { return narrow_i8(bitcast<i32>(bits)); }
fn from_bits_uint8(bits: u32) -> i32 { return i32(bits & 0xffu); }
fn from_bits_bool(bits: u32) -> bool { return (bits & 0xffu) != 0u; }
fn from_bits_int64(bits: vec2<u32>) -> vec2<u32> { return bits; }
fn from_bits_complex64(bits: vec2<u32>) -> vec2<f32> { return bitcast<vec2<f32>>(bits); }

fn to_bits_float32(value: f32) -> u32 { return bitcast<u32>(value); }
fn to_bits_float16(value: f32) -> u32 { return encode_f16(value); }
fn to_bits_bfloat16(value: f32) -> u32 { return encode_bf16(value); }
fn to_bits_int32(value: i32) -> u32 { return bitcast<u32>(value); }
fn to_bits_int16(value: i32) -> u32 { return bitcast<u32>(value) & 0xffffu; }
fn to_bits_int8(value: i32) -> u32 { return bitcast<u32>(value) & 0xffu; }
fn to_bits_uint8(value: i32) -> u32 { return bitcast<u32>(value) & 0xffu; }
fn to_bits_bool(value: bool) -> u32 { return u32(value); }
fn to_bits_int64(value: vec2<u32>) -> vec2<u32> { return value; }
fn to_bits_complex64(value: vec2<f32>) -> vec2<u32> { return bitcast<vec2<u32>>(value); }
