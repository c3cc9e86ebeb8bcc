// Hands each row of [rows, length] to a team (team.wgsl), whose lanes stride along it in quads.
// Prelude:  params.rows, length, lanes.
// Kernel:   fn process(row: Row).

struct Row {
    first: u32,  // the flat index of its first element
    length: u32, // zero for a team past the last row, which must still reach the barriers
    start: u32,  // where this thread starts,
    step: u32,   // and how far it strides
    thread: u32,
}

fn row_fold(row: Row, value: f32, stage: u32) -> f32 {
    return team_fold(value, row.thread, row.start / 4u, 1u, stage);
}

// `quad`, which starts at `i` in the row, with `filler` in the lanes past the row's end.
fn within(row: Row, i: u32, quad: vec4<f32>, filler: f32) -> vec4<f32> {
    return select(vec4(filler), quad, quad_lanes(select(4u, row.length - i, RAGGED)));
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let lanes = params.lanes;
    let row = flat_group(group, grid) * (THREADS / lanes) + thread / lanes;
    let length = select(0u, params.length, row < params.rows);
    process(Row(row * length, length, 4u * (thread & (lanes - 1u)), 4u * lanes, thread));
}
