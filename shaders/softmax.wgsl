// Softmax of each row, or its logarithm, reading the row twice.
// Dispatch: see rows.wgsl.
// Prelude:  const LOGARITHM; fn load, store.

const MAXIMUM = 0u;
const SUM = 1u;

fn fold(a: f32, b: f32, stage: u32) -> f32 { return select(a + b, max(a, b), stage == MAXIMUM); }

fn process(row: Row) {
    // A finite start makes -inf weigh zero with no inf - inf. A NaN may slip past `max`, but not
    // past the sum.
    var highest = LOWEST_F32;
    var total = 0.0;
    for (var i = row.start; i < row.length; i += row.step) {
        let quad = load(row.first + i, row.length - i);
        let raised = max(highest, quad_max(quad));
        total = total * exp_f32(highest - raised) + quad_sum(within(row, i, quad_exp(quad - raised), 0.0));
        highest = raised;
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
            store(row.first + i, row.length - i, quad_exp(shifted) * share);
        }
    }
}
