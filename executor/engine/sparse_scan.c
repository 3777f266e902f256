// This file keeps a job's recent inputs, and decides when to scan the whole map.
#include "engine/sparse_scan.h"

enum { LEAST_LINES = 2048 }; // scanning fewer takes less than a microsecond or two

bool sparse_scan_begin(struct sparse_scan *scan, struct coverage *coverage) {
  if (coverage->line_count < LEAST_LINES)
    return false;
  scan->count = scan->pool_size = 0;
  scan->limit = 1; // the first run shows most of the active lines
  coverage_clear_active(coverage);
  return true;
}

static uint32_t take_recent(struct sparse_scan *scan) {
  uint32_t count = scan->count;
  scan->count = scan->pool_size = 0;
  scan->limit = COUNT_OF(scan->recent);
  return count;
}

uint32_t sparse_scan_flush(struct sparse_scan *scan, struct evaluator *evaluator) {
  uint32_t count = take_recent(scan);
  return coverage_activate(evaluator->coverage, evaluator->dispatcher->channel->seen) ? count : 0;
}

uint32_t sparse_scan_run(struct sparse_scan *scan, struct evaluator *evaluator, struct bytes input,
                         const struct mutation_stack *stack) {
  bool is_new = evaluate_sparse(evaluator, input);
  if (evaluator->dispatcher->outcome >= KRAKEN_CRASHED)
    return take_recent(scan); // handling the fault has cleared the other runs' counters

  uint8_t *copy = scan->pool + scan->pool_size;
  bytes_move(copy, input.data, input.size);
  scan->pool_size += input.size;
  scan->recent[scan->count++] = (struct recent_run){{copy, input.size}, *stack};
  if (!is_new && scan->count < scan->limit && scan->pool_size < KRAKEN_MAX_INPUT)
    return 0;
  uint32_t last = scan->count - 1, reruns = sparse_scan_flush(scan, evaluator);
  if (reruns || !is_new)
    return reruns;
  scan->recent[0] = scan->recent[last];
  return 1;
}
