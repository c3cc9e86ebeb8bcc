// Runs a row kernel (rows.wgsl) over [rows, length] in one pass.
// Dispatch: one lane group for each row.
// Prelude:  params.rows, length, lanes.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let lanes = params.lanes;
    let row = flat_group(group, grid) * (THREADS / lanes) + thread / lanes;
    let length = select(0u, params.length, row < params.rows);
    let span = Span(row * length, length, 4u * (thread & (lanes - 1u)), 4u * lanes, thread);
    finish(span, summarize(span));
}
