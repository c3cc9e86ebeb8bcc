// Ops on bool, where false is less than true and a sum saturates.

fn where_bool(condition: bool, a: bool, b: bool) -> bool { return select(b, a, condition); }

// Never `a & b`: where a loop folds with that from true, FXC drops the loop and gives true.
fn add_bool(a: bool, b: bool) -> bool { return a | b; }
fn mul_bool(a: bool, b: bool) -> bool { return a && b; }
fn maximum_bool(a: bool, b: bool) -> bool { return a | b; }
fn minimum_bool(a: bool, b: bool) -> bool { return a && b; }

fn bitwise_not_bool(x: bool) -> bool { return !x; }
fn bitwise_and_bool(a: bool, b: bool) -> bool { return a && b; }
fn bitwise_or_bool(a: bool, b: bool) -> bool { return a | b; }
fn bitwise_xor_bool(a: bool, b: bool) -> bool { return a != b; }

fn eq_bool(a: bool, b: bool) -> bool { return a == b; }
fn ne_bool(a: bool, b: bool) -> bool { return a != b; }
fn lt_bool(a: bool, b: bool) -> bool { return !a & b; }
fn le_bool(a: bool, b: bool) -> bool { return !a | b; }
