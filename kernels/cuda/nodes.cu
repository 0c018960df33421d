// Tally the leaves.

// A thread for each leaf. It writes the label and the number of rows of each class.
extern "C" __global__ void list_classes(ARGUMENT Fit fit, ARGUMENT Leaves leaves) {
    const i64 i = thread_number();
    if (i >= leaves.nodes.size) return;
    const Node node = leaves.nodes[i];
    i64 slot = leaves.tally_starts[i];
    for (int start = 0, stop; start < node.n_rows; start = stop) {
        stop = class_end(fit.entries, node, start, node.n_rows);
        leaves.tallies[slot++] = {(double)(stop - start), 0, 0, label_of(fit.entries, node, start)};
    }
}

// A thread for each node of `frontier`, which is one class of one leaf, after `sum_moments`.
extern "C" __global__ void tally_leaves(ARGUMENT Fit fit, ARGUMENT Frontier frontier,
                                        ARGUMENT Leaves leaves) {
    const i64 i = thread_number();
    if (i >= frontier.nodes.size) return;
    leaves.tallies[i] = moments(fit.rule, frontier.states[i], fit.rule.target_exponent);
    leaves.tallies[i].label = label_of(fit.entries, frontier.nodes[i], 0);
}
