// Folds one value from each thread of a team, and gives every member the result.
// A team is params.lanes threads of one workgroup (a power of two), `spacing` apart.
// Assumes:  every thread of the workgroup calls, so kernels clamp their work and never return early.
// Prelude:  alias Elem; const THREADS; const COOPERATIVE (false if teams are single threads).
// Kernel:   fn fold(a: Elem, b: Elem, stage: u32) -> Elem.

var<workgroup> shares: array<Elem, THREADS>;

fn team_fold(value: Elem, thread: u32, lane: u32, spacing: u32, stage: u32) -> Elem {
    if !COOPERATIVE {
        return value;
    }
    workgroupBarrier(); // the last fold may still be being read
    shares[thread] = value;
    for (var reach = params.lanes >> 1u; reach > 0u; reach >>= 1u) {
        workgroupBarrier();
        if lane < reach {
            shares[thread] = fold(shares[thread], shares[thread + reach * spacing], stage);
        }
    }
    workgroupBarrier();
    return shares[thread - lane * spacing];
}
