// Softmax of each row, or its logarithm, reading the row twice.
// Dispatch: see rows.wgsl.
// Prelude:  const LOGARITHM; fn load, store.

const MAXIMUM = 0u;
const SUM = 1u;

fn fold(a: f32, b: f32, stage: u32) -> f32 { return select(a + b, max(a, b), stage == MAXIMUM); }

// `exp_f32` for values of at most zero, which cannot overflow. The exponentials are half of this kernel's
// time on a software driver.
fn weights(shifted: vec4<f32>) -> vec4<f32> {
    let x = max(shifted, vec4(-88.0)); // where the power of two below becomes zero
    let n = round(x * F32_LOG2_E);
    // The `min` changes nothing, but keeps a compiler from adding the two parts of ln 2 together.
    let r = min(fma(n, vec4(-0x1.62e4p-1f), x), vec4(1.0)) - n * 1.4286068e-6;
    let curvature = vec4(exp_curvature(r.x), exp_curvature(r.y), exp_curvature(r.z), exp_curvature(r.w));
    let power = bitcast<vec4<f32>>((vec4<i32>(n) + 127) << vec4(23u));
    return keeping_nan(shifted, (1.0 + r * (1.0 + r * curvature)) * power);
}

// For the sum alone. The built-in is within 3 + 2|x| ULP, so it is loose only for terms that weigh little.
fn rough_weights(shifted: vec4<f32>) -> vec4<f32> {
    let powers = exp2(max(shifted, vec4(-87.0)) * F32_LOG2_E);
    return keeping_nan(shifted, select(vec4(0.0), powers, shifted > vec4(-87.0)));
}

fn keeping_nan(given: vec4<f32>, result: vec4<f32>) -> vec4<f32> {
    let bits = bitcast<vec4<u32>>(given);
    let is_nan = (bits & vec4(~F32_SIGN_BIT)) > vec4(F32_INFINITY_BITS);
    return bitcast<vec4<f32>>(select(bitcast<vec4<u32>>(result), bits, is_nan));
}

fn process(row: Row) {
    // A finite start makes -inf weigh zero with no inf - inf. A NaN may slip past `max`, but not
    // past the sum.
    var highest = LOWEST_F32;
    var total = 0.0;
    for (var i = row.start; i < row.length; i += row.step) {
        let quad = load(row.first + i, row.length - i);
        let raised = max(highest, quad_max(quad));
        if raised > highest {
            total *= exp_f32(highest - raised);
            highest = raised;
        }
        total += quad_sum(within(row, i, rough_weights(quad - highest), 0.0));
    }
    let row_highest = row_fold(row, highest, MAXIMUM);
    total = row_fold(row, total * exp_f32(highest - row_highest), SUM);
    // Nothing but -inf, or a +inf: PyTorch gives NaN, which drivers would not reliably make.
    if eq_f32(total, 0.0) || isinf_f32(row_highest) {
        total = nan_f32();
    }

    let log_total = log_f32(total);
    let share = 1.0 / total;
    for (var i = row.start; i < row.length; i += row.step) {
        let shifted = load(row.first + i, row.length - i) - row_highest;
        if LOGARITHM {
            store(row.first + i, row.length - i, shifted - log_total);
        } else {
            store(row.first + i, row.length - i, weights(shifted) * share);
        }
    }
}
