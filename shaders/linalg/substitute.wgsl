// Solves A * X = B for a small triangular A, by forward or back substitution. X is row-major, in `work`.
// Dispatch: one thread for each column of each X.
// Assumes:  rows * rows / 2 is within a thread's limit on loop iterations.
// Prelude:  alias Scalar; const THREADS; work; fn load_triangle, triangle_start, load_right, right_start;
//           params.count, rows, columns, upper, unit, and the strides triangle_down... right_across.

fn row_solved_in(iteration: u32) -> u32 {
    return select(iteration, params.rows - 1u - iteration, params.upper != 0u);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let job = flat_group(group, grid) * THREADS + thread;
    if job >= params.count {
        return;
    }
    let system = job / params.columns;
    let column = job % params.columns;
    let triangle = triangle_start(system);
    let right = right_start(system) + column * params.right_across;
    let solution = system * params.rows * params.columns + column;

    for (var iteration = 0u; iteration < params.rows; iteration++) {
        let row = row_solved_in(iteration);
        let coefficients = triangle + row * params.triangle_down;
        var known = Scalar();
        for (var earlier = 0u; earlier < iteration; earlier++) {
            let solved = row_solved_in(earlier);
            let coefficient = load_triangle(coefficients + solved * params.triangle_across);
            known += times(coefficient, bitcast<Scalar>(work[solution + solved * params.columns]));
        }
        var value = load_right(right + row * params.right_down) - known;
        if params.unit == 0u {
            value = over(value, load_triangle(coefficients + row * params.triangle_across));
        }
        work[solution + row * params.columns] = bitcast<ScalarBits>(value);
    }
}
