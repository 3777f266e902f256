// This file tests the words on a stack for being return addresses.
#include "forkserver/stack_scan.h"

#include "engine/bytes.h"
#include "forkserver/kernel.h"
#include "forkserver/objects.h"
#include "runtime/abi.h"

#include <errno.h>

enum { CALL_DIRECT = 0xe8, CALL_INDIRECT = 0xff, LONGEST_CALL = 7 };
enum { SEARCHED_BYTES = 1 << 20 };

static int add_ranges(struct dl_phdr_info *info, size_t size, void *argument) {
  struct stack_scan *scan = argument;
  for (int i = 0; i < info->dlpi_phnum && object_may_be_users(info->dlpi_name); i++) {
    const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
    uintptr_t start = info->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
        scan->range_count < COUNT_OF(scan->ranges))
      scan->ranges[scan->range_count++] = (struct code_range){start, start + segment->p_memsz};
  }
  return 0;
}

// The kernel reads the set of signals before it finds that the first argument is invalid.
static bool is_readable(uintptr_t address) {
  return KERNEL(rt_sigprocmask, -1, address, 0, sizeof(uint64_t)) != -EFAULT;
}

void stack_scan_begin(struct stack_scan *scan, uintptr_t stack_pointer) {
  uintptr_t first = stack_pointer & -sizeof(uintptr_t), limit = first + SEARCHED_BYTES;
  while (first < limit && !is_readable(first)) // after an overflow, it points below the stack
    first = (first + KRAKEN_PAGE) & -KRAKEN_PAGE;
  uintptr_t end = first;
  while (end < limit && is_readable(end))
    end = (end + KRAKEN_PAGE) & -KRAKEN_PAGE;
  scan->next = (const uintptr_t *)first, scan->end = (const uintptr_t *)end, scan->range_count = 0;
  dl_iterate_phdr(add_ranges, scan);
}

static bool is_code(const struct stack_scan *scan, uintptr_t address) {
  for (uint32_t i = 0; i < scan->range_count; i++)
    if (address >= scan->ranges[i].start + LONGEST_CALL && address < scan->ranges[i].end)
      return true;
  return false;
}

// This returns what the instruction before the address calls, or 0 if that is no direct call.
static uintptr_t direct_callee(uintptr_t address) {
  const uint8_t *call = (const uint8_t *)address - 5;
  int32_t distance = 0;
  bytes_move(&distance, call + 1, sizeof distance);
  return *call == CALL_DIRECT ? address + distance : 0;
}

// Such a call has 2 in the middle three bits of its second byte, and is 2 to 7 bytes long.
static bool follows_indirect_call(uintptr_t address) {
  for (const uint8_t *call = (const uint8_t *)address - 2;
       call >= (const uint8_t *)address - LONGEST_CALL; call--)
    if (call[0] == CALL_INDIRECT && (call[1] >> 3 & 7) == 2)
      return true;
  return false;
}

// Calls that have ended leave return addresses too, so the surest kind of match is preferred: a
// direct call of the callee, then a call through a pointer, and then any call.
uintptr_t stack_scan_next(struct stack_scan *scan, struct code_range entry) {
  const uintptr_t *exact = NULL, *indirect = NULL, *any = NULL;
  for (const uintptr_t *word = scan->next; word < scan->end && !exact; word++) {
    if (!is_code(scan, *word))
      continue;
    uintptr_t called = direct_callee(*word);
    if (called && is_code(scan, called)) {
      exact = !entry.start || (called >= entry.start && called <= entry.end) ? word : NULL;
      any = any ? any : word;
    } else if (!indirect && follows_indirect_call(*word)) {
      indirect = word;
    }
  }
  const uintptr_t *best = exact ? exact : indirect ? indirect : any;
  scan->next = best ? best + 1 : scan->end;
  return best ? *best : 0;
}
