// The first columns of L, where A = L * adjoint(L), from the lower triangle of the same columns of A.
// A pivot that is not positive makes its column NaN, and so all later ones.
// Dispatch and prelude: see panel.wgsl.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    load_panel(flat_group(group, grid), thread);
    for (var column = 0u; column < params.columns; column++) {
        storageBarrier();
        for (var first = column; first < params.rows; first += params.lanes) {
            let row = owned_from(first);
            var known = Scalar();
            for (var earlier = 0u; earlier < column; earlier++) {
                known += times(at(row, earlier), conjugate(at(column, earlier)));
            }
            put(row, column, at(row, column) - known);
        }
        storageBarrier();
        let pivot = parts_of(at(column, column)).x;
        let root = nan_where_f32(!lt_f32(0.0, pivot), sqrt_f32(pivot));
        storageBarrier();
        for (var first = 0u; first < params.rows; first += params.lanes) {
            let row = owned_from(first);
            if row > column {
                put(row, column, at(row, column) / root);
            } else {
                put(row, column, scalar_of(vec2(where_f32(row == column, root, 0.0), 0.0)));
            }
        }
    }
}
