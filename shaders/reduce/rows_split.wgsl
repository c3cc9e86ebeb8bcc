// Runs a row kernel (rows.wgsl) over [rows, length] in two passes, for rows too few to fill a device.
// The FIRST stores a summary of each piece. In the second, every piece merges those of its row for itself.
// Dispatch: one workgroup, which is one lane group, for each piece.
// Assumes:  a row has at most THREADS pieces, and 4 divides params.piece.
// Prelude:  const FIRST; fn store (of summaries, in the FIRST pass), load_statistic (a word of them);
//           params.rows, length, pieces, piece.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let task = flat_group(group, grid);
    let row = task / params.pieces;
    if row >= params.rows {
        return;
    }
    let start = (task % params.pieces) * params.piece;
    let length = min(params.piece, params.length - start);
    let span = Span(row * params.length + start, length, 4u * thread, 4u * THREADS, thread);

    if FIRST {
        let summary = summarize(span);
        if thread == 0u {
            store(4u * task, 4u, summary);
        }
    } else {
        var own = EMPTY_SUMMARY;
        if thread < params.pieces {
            for (var k = 0u; k < 4u; k++) { // unroll
                own[k] = load_statistic(4u * (row * params.pieces + thread) + k);
            }
        }
        finish(span, merge(span, own));
    }
}
