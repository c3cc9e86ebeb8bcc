// lane_group.wgsl for a lane group that is a whole workgroup: two barriers, instead of one for each halving.
// It makes no assumption about the size of a subgroup, or which threads form one.
// Assumes:  the subgroups feature; every thread of the workgroup calls.
// Prelude:  const THREADS; fn subgroup_fold(value, stage), and fold_identity(stage).
// Kernel:   fn fold(a: f32, b: f32, stage: u32) -> f32.

var<workgroup> partials: array<f32, THREADS>;

fn lane_group_fold(value: f32, thread: u32, lane: u32, spacing: u32, stage: u32) -> f32 {
    let own = subgroup_fold(value, stage);
    let rank = subgroupExclusiveAdd(1u);
    let size = subgroupAdd(1u);
    workgroupBarrier(); // the last fold may still be being read
    partials[thread] = select(fold_identity(stage), own, rank == 0u);
    workgroupBarrier();
    var total = fold_identity(stage);
    for (var i = rank; i < THREADS; i += size) {
        total = fold(total, partials[i], stage);
    }
    return subgroup_fold(total, stage);
}
