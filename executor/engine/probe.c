// This file runs probes, and copies the strings that they show into the channel.
#include "engine/probe.h"

void probe_report(struct kraken_channel *channel, uint8_t kind, struct bytes one,
                  struct bytes other) {
  uint32_t at = channel->stats.strings_size;
  if (at > sizeof channel->strings - 1 - 2 * (UINT8_MAX + 1))
    return;
  channel->strings[at++] = kind;
  const struct bytes pair[] = {one, other};
  for (uint32_t i = 0; i < COUNT_OF(pair); i++) {
    uint32_t size = channel->strings[at++] = (uint8_t)min_u32(pair[i].size, UINT8_MAX);
    bytes_move(channel->strings + at, pair[i].data, size);
    at += size;
  }
  channel->stats.strings_size = at;
}

void probe_input(struct evaluator *evaluator, struct bytes input) {
  struct kraken_channel *channel = evaluator->dispatcher->channel;
  const struct cmp_log *log = &evaluator->cmp_trace->log;
  bool is_traced = channel->batch.job_count == 1;
  evaluate_and_save(evaluator, input, is_traced);
  for (uint32_t i = 0; is_traced && i < log->count; i++)
    if (has_buffers(&log->items[i]))
      probe_report(channel, KRAKEN_STRING_COMPARED, log->items[i].buffers[0],
                   log->items[i].buffers[1]);
}
