// This file copies a process's writable pages, and finds the ones that have been written.
#include "rewind/snapshot.h"

#include "engine/bytes.h"
#include "forkserver/kernel.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
  PAGE = KRAKEN_PAGE,
  DEEPEST_STACK = 64 << 20,
  MOST_PAGES = 1 << 22, // 16 GiB of writable address space
  MOST_ADDED_PAGES = 1 << 17,
  // A page stays on the list for good, since the kernel's mark can be lost. So every so often the
  // needless copies are counted, and the child ends when they have cost more than a new one would.
  RESTORES_PER_COUNT = 32,
  SPARE_PAGES = 64,
  COPIES_PER_FORK = 20000,
};

// These are the bits of an entry in the pagemap.
static const uint64_t present = 1ULL << 63, swapped = 1ULL << 62, of_file = 1ULL << 61,
                      exclusive = 1ULL << 56;

// Far from where the kernel puts mappings, so that a run's own land where they would in a fork.
static const uintptr_t copy_address = 0x200000000000;

static bool is_written(uint64_t entry) {
  return entry & swapped || (entry & (present | of_file | exclusive)) == (present | exclusive);
}

static void copy_page(void *to, const void *from) {
  size_t size = PAGE;
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

long snapshot_count_faults(void) {
  struct rusage usage = {0};
  KERNEL(getrusage, RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

static uintptr_t read_hex(const char **text) {
  uintptr_t value = 0;
  for (char c; (c = *(*text)++) >= '0';)
    value = value << 4 | (uintptr_t)(c > '9' ? c - 'a' + 10 : c - '0');
  return value;
}

// The stack may grow down to its limit.
static uintptr_t lowest_stack(uintptr_t start, uintptr_t end) {
  struct rlimit limit = {0};
  KERNEL(getrlimit, RLIMIT_STACK, &limit);
  uintptr_t lowest =
      end - (limit.rlim_cur < DEEPEST_STACK ? limit.rlim_cur & -PAGE : DEEPEST_STACK);
  return lowest < start ? lowest : start;
}

static bool add_area(struct snapshot *snapshot, struct range range, bool is_file) {
  size_t pages = (range.end - range.start) / PAGE;
  if (snapshot->area_count == COUNT_OF(snapshot->areas) ||
      snapshot->pages + pages > snapshot->most_pages)
    return false;
  snapshot->areas[snapshot->area_count++] =
      (struct area){(uint8_t *)range.start, pages, snapshot->pages, is_file};
  snapshot->pages += pages;
  return true;
}

static struct range range_of(const struct area *area) {
  return (struct range){(uintptr_t)area->start, (uintptr_t)area->start + area->pages * PAGE};
}

bool snapshot_find_gap(const struct snapshot *snapshot, struct range range, struct range *gap) {
  *gap = range;
  for (uint32_t i = 0; i < snapshot->area_count && gap->start < range.end;) {
    struct range held = range_of(&snapshot->areas[i++]);
    if (held.start <= gap->start && gap->start < held.end) {
      *gap = (struct range){held.end, range.end};
      i = 0;
    } else if (gap->start < held.start && held.start < gap->end) {
      gap->end = held.start;
    }
  }
  return gap->start < gap->end;
}

bool snapshot_overlaps(const struct snapshot *snapshot, struct range range) {
  struct range gap = {0};
  snapshot_find_gap(snapshot, range, &gap);
  return gap.start != range.start || gap.end != range.end;
}

bool snapshot_is_reserved(const struct snapshot *snapshot, struct range range) {
  for (uint32_t i = 0; i < snapshot->reserve_count; i++)
    if (snapshot->reserves[i].start <= range.start && range.end <= snapshot->reserves[i].end)
      return true;
  return false;
}

// Neighbouring mappings share pages of the shadow, and no page may be held twice.
bool snapshot_add_shadow(struct snapshot *snapshot, struct range memory) {
  if (!snapshot->shadow_offset)
    return true;
  struct range shadow = snapshot_shadow_of(snapshot, memory);
  shadow = (struct range){shadow.start & -PAGE, page_end(shadow.end)};
  for (struct range gap = {0}; snapshot_find_gap(snapshot, shadow, &gap);)
    if (!add_area(snapshot, gap, false))
      return false;
  return true;
}

// This sets the saved bytes of a range, which are what the next rewind will put there.
static void fill_copy(const struct snapshot *snapshot, struct range range, uint8_t byte) {
  for (uint32_t i = 0; i < snapshot->area_count; i++) {
    struct range held = range_of(&snapshot->areas[i]);
    uintptr_t start = held.start > range.start ? held.start : range.start;
    uintptr_t end = held.end < range.end ? held.end : range.end;
    if (start < end)
      bytes_fill(snapshot->copy + snapshot->areas[i].first * PAGE + (start - held.start), byte,
                 end - start);
  }
}

bool snapshot_add_zeros(struct snapshot *snapshot, struct range range, uint8_t shadow) {
  if (!snapshot_add_shadow(snapshot, range) || !add_area(snapshot, range, false))
    return false;
  if (KERNEL(mmap, range.start, range.end - range.start, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1) < 0) {
    snapshot->pages -= snapshot->areas[--snapshot->area_count].pages;
    return false;
  }
  fill_copy(snapshot, snapshot_shadow_of(snapshot, range), shadow);
  return true;
}

// A line is "start-end perms offset device inode path". This returns the next one, or null if the
// snapshot is full.
static const char *read_area(struct snapshot *snapshot, const char *line) {
  uintptr_t start = read_hex(&line), end = read_hex(&line);
  bool is_wanted = line[1] == 'w' && line[3] == 'p', is_file = false;
  bool is_reserve = line[0] == '-' && snapshot->shadow_offset;
  for (; *line != '\n'; line++)
    is_file |= *line == '/';
  if (bytes_equal(line - 8, " [stack]", 8))
    start = lowest_stack(start, end);
  struct range range = {start, end};
  if (snapshot_is_shadow(snapshot, end - 1))
    return line + 1;
  if (is_reserve && snapshot->reserve_count < COUNT_OF(snapshot->reserves))
    snapshot->reserves[snapshot->reserve_count++] = range;
  if (is_wanted && (!add_area(snapshot, range, is_file) || !snapshot_add_shadow(snapshot, range)))
    return NULL;
  return line + 1;
}

static bool read_areas(struct snapshot *snapshot) {
  long file = KERNEL(open, "/proc/self/maps", O_RDONLY), size = 0, part = 0;
  while ((part = KERNEL(read, file, snapshot->maps + size, sizeof snapshot->maps - size)) > 0)
    size += part;
  KERNEL(close, file);
  if (part < 0 || !size || size == sizeof snapshot->maps)
    return false;
  const char *line = snapshot->maps;
  while (line && line < snapshot->maps + size)
    line = read_area(snapshot, line);
  return line;
}

static bool read_entries(struct snapshot *snapshot, const uint8_t *start, size_t count) {
  long size = (long)(count * sizeof(uint64_t));
  return KERNEL(pread64, snapshot->pagemap, snapshot->entries, size,
                (uintptr_t)start / PAGE * sizeof(uint64_t)) == size;
}

// This saves each page that is not all zeros by nature, or else lists those that have been written.
static bool walk(struct snapshot *snapshot, bool saving) {
  for (const struct area *area = snapshot->areas; area < snapshot->areas + snapshot->area_count;
       area++)
    for (size_t done = 0, count = 0; done < area->pages; done += count) {
      count = min_u32((uint32_t)(area->pages - done), COUNT_OF(snapshot->entries));
      if (!read_entries(snapshot, area->start + done * PAGE, count))
        return false;
      for (size_t i = 0; i < count; i++) {
        uint64_t entry = snapshot->entries[i];
        size_t index = area->first + done + i;
        uint8_t *page = area->start + (done + i) * PAGE, *copy = snapshot->copy + index * PAGE;
        if (saving && (area->is_file || entry & (present | swapped)))
          copy_page(copy, page);
        if (!saving && is_written(entry) && !snapshot->listed[index]) {
          snapshot->listed[index] = true;
          snapshot->dirty[snapshot->dirty_count++] = (struct dirty_page){page, copy};
        }
      }
    }
  return true;
}

bool snapshot_take(struct snapshot *snapshot, int pagemap) {
  snapshot->pagemap = pagemap;
  snapshot->area_count = snapshot->reserve_count = 0;
  snapshot->most_pages = MOST_PAGES;
  snapshot->pages = snapshot->dirty_count = snapshot->restores = snapshot->waste = 0;
  snapshot->faults = -1;
  long file = KERNEL(open, "/proc/self/pagemap", O_RDONLY);
  if (file < 0 || KERNEL(dup2, file, pagemap) < 0 || KERNEL(close, file) < 0 ||
      !read_areas(snapshot))
    return false;
  size_t most = snapshot->most_pages =
      snapshot->pages + (snapshot->shadow_offset ? MOST_ADDED_PAGES : 0);
  long memory = KERNEL(mmap, copy_address, most * (PAGE + sizeof(struct dirty_page) + 1),
                       PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
  if (memory < 0)
    return false;
  snapshot->copy = (uint8_t *)memory;
  snapshot->dirty = (struct dirty_page *)(snapshot->copy + most * PAGE);
  snapshot->listed = (bool *)(snapshot->dirty + most);
  // Some sandboxes give a pagemap that says nothing.
  *(volatile bool *)snapshot->listed = false;
  return read_entries(snapshot, (const uint8_t *)snapshot->listed, 1) &&
         is_written(snapshot->entries[0]) && walk(snapshot, true);
}

static bool has_changed(struct dirty_page dirty) {
  typedef uint64_t word __attribute__((may_alias));
  word difference = 0;
  for (size_t i = 0; i < PAGE / sizeof(word); i++)
    difference |= ((const word *)dirty.page)[i] ^ ((const word *)dirty.copy)[i];
  return difference;
}

bool snapshot_restore(struct snapshot *snapshot) {
  long faults = snapshot_count_faults();
  if (faults != snapshot->faults && !walk(snapshot, false))
    return false;
  snapshot->faults = faults;
  if (++snapshot->restores % RESTORES_PER_COUNT == 0) {
    size_t changed = 0;
    for (size_t i = 0; i < snapshot->dirty_count; i++)
      changed += has_changed(snapshot->dirty[i]);
    if (snapshot->dirty_count > 2 * changed + SPARE_PAGES)
      snapshot->waste += (snapshot->dirty_count - changed) * RESTORES_PER_COUNT;
  }
  for (size_t i = 0; i < snapshot->dirty_count; i++)
    copy_page(snapshot->dirty[i].page, snapshot->dirty[i].copy);
  return snapshot->waste < COPIES_PER_FORK;
}
