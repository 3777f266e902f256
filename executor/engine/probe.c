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

static void report_operands(struct kraken_channel *channel, const struct comparison *c) {
  struct bytes one = {(const uint8_t *)&c->integers[0], min_u32(c->width, sizeof(uint64_t))};
  struct bytes other = {(const uint8_t *)&c->integers[1], c->kind == COMPARED_CASES ? 0 : one.size};
  if (has_buffers(c)) {
    one = (struct bytes){c->buffers[0].data, min_u32(c->buffers[0].size, LONGEST_OPERAND)};
    other = c->buffers[1];
  }
  uint8_t first[sizeof c->site + LONGEST_OPERAND];
  bytes_move(first, &c->site, sizeof c->site);
  bytes_move(first + sizeof c->site, one.data, one.size);
  probe_report(channel,
               has_buffers(c) ? KRAKEN_STRING_BUFFERS_AT_SITE : KRAKEN_STRING_INTEGERS_AT_SITE,
               (struct bytes){first, sizeof c->site + one.size}, other);
}

void probe_input(struct evaluator *evaluator, struct bytes input) {
  struct kraken_channel *channel = evaluator->dispatcher->channel;
  struct cmp_trace *cmp_trace = evaluator->cmp_trace;
  const struct cmp_log *log = &cmp_trace->log;
  bool is_traced = channel->batch.job_count == 1;
  uint32_t site_count = min_u32(channel->setup.site_count, KRAKEN_MAX_SITES);
  for (uint32_t i = 0; i < site_count; i++)
    cmp_trace->is_changed[site_index(channel->sites[i])] = true;
  cmp_trace->only_changed = cmp_trace->logs_solved = site_count;
  evaluate_and_save(evaluator, input, is_traced);
  cmp_trace->only_changed = cmp_trace->logs_solved = false;
  for (uint32_t i = 0; is_traced && i < log->count; i++)
    if (site_count)
      report_operands(channel, &log->items[i]);
    else if (has_buffers(&log->items[i]))
      probe_report(channel, KRAKEN_STRING_COMPARED, log->items[i].buffers[0],
                   log->items[i].buffers[1]);
}
