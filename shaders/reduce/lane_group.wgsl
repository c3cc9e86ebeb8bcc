// All-reduce: folds one value from each thread of a lane group, and gives every lane the result.
// A lane group is the threads that share a row or other task: params.lanes of one workgroup (a power of
// two), `spacing` apart.
// Assumes:  every thread of the workgroup calls, so kernels clamp their work and never return early.
// Prelude:  alias Elem; const THREADS; const COOPERATIVE (false if lane groups are single threads).
// Kernel:   fn fold(a: Elem, b: Elem, stage: u32) -> Elem.

var<workgroup> partials: array<Elem, THREADS>;

fn lane_group_fold(value: Elem, thread: u32, lane: u32, spacing: u32, stage: u32) -> Elem {
    if !COOPERATIVE {
        return value;
    }
    workgroupBarrier(); // the last fold may still be being read
    partials[thread] = value;
    for (var reach = params.lanes >> 1u; reach > 0u; reach >>= 1u) {
        workgroupBarrier();
        if lane < reach {
            partials[thread] = fold(partials[thread], partials[thread + reach * spacing], stage);
        }
    }
    workgroupBarrier();
    return partials[thread - lane * spacing];
}
