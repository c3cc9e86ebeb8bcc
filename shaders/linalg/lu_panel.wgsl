// Gaussian elimination with partial pivoting: U, the multipliers below it, and a last column of pivots.
// As in LAPACK, the first of equal candidates is chosen, and a zero pivot leaves its column as it is.
// Dispatch and prelude: see panel.wgsl and reduce/lane_group.wgsl; params.pivoting.

alias Elem = vec2<u32>; // a candidate: the bits of its magnitude, and its row

fn fold(a: Elem, b: Elem, stage: u32) -> Elem {
    return select(a, b, (b.x > a.x) || ((b.x == a.x) && (b.y < a.y)));
}

fn pivot_row(column: u32, thread: u32) -> u32 {
    var best = Elem(0u, column);
    for (var first = column; first < params.rows; first += params.lanes) {
        let row = owned_from(first);
        best = fold(best, Elem(bitcast<u32>(magnitude(at(row, column))), row), 0u);
    }
    let chosen = lane_group_fold(best, thread, own_lane, 1u, 0u).y;
    return select(column, chosen, params.pivoting != 0u);
}

fn multiplier_of(value: Scalar, pivot: Scalar) -> Scalar {
    if same(pivot, Scalar()) {
        return value;
    }
    // A GPU's x / x need not be 1, and a repeated row has to cancel exactly to be reported.
    return select(over(value, pivot), scalar_of(vec2(1.0, 0.0)), same(value, pivot));
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    load_panel(flat_group(group, grid), thread);
    for (var corner = 0u; corner < min(params.rows, params.columns); corner++) {
        let chosen = pivot_row(corner, thread);
        storageBarrier();
        for (var first = 0u; first < params.columns; first += params.lanes) {
            let column = first + own_lane;
            if column < params.columns {
                let displaced = at(corner, column);
                put(corner, column, at(chosen, column));
                put(chosen, column, displaced);
            }
        }
        if own_lane == 0u {
            put(corner, params.columns, scalar_of(vec2(f32(chosen + 1u), 0.0)));
        }
        storageBarrier();
        let pivot = at(corner, corner);
        for (var first = corner + 1u; first < params.rows; first += params.lanes) {
            let row = owned_from(first);
            let multiplier = multiplier_of(at(row, corner), pivot);
            put(row, corner, multiplier);
            for (var column = corner + 1u; column < params.columns; column++) {
                put(row, column, at(row, column) - times(multiplier, at(corner, column)));
            }
        }
    }
}
