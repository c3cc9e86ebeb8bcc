// Integers that compare as floats do. Fast math cannot touch them, so infinity and NaN keep their places.

const LOWEST_KEY = i32(-2147483648);
const HIGHEST_KEY = 2147483647i;

// A negative float's bits count the wrong way. This is its own inverse.
fn reflected_if_negative(bits: i32) -> i32 { return bits ^ ((bits >> 31u) & HIGHEST_KEY); }

fn key_of_f32(x: f32, key_of_nan: i32) -> i32 {
    return select(reflected_if_negative(bitcast<i32>(x)), key_of_nan, isnan_f32(x));
}

// NaN wins either way.
fn maximum_key_f32(x: f32) -> i32 { return key_of_f32(x, HIGHEST_KEY); }
fn minimum_key_f32(x: f32) -> i32 { return key_of_f32(x, LOWEST_KEY); }

// As a sort sees them: NaN is the greatest, and the two zeros are equal.
fn sort_key_f32(x: f32) -> i32 { return select(key_of_f32(x, HIGHEST_KEY), 0, iszero_f32(x)); }

fn f32_of_key(key: i32) -> f32 {
    let is_nan = (key == LOWEST_KEY) | (key == HIGHEST_KEY);
    return nan_where_f32(is_nan, bitcast<f32>(reflected_if_negative(key)));
}
