// This file maps each module's counters onto the engine's, and looks up its functions.
#include "forkserver/images.h"

#include "forkserver/objects.h"
#include "forkserver/server.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

static uint32_t whole_pages(uint32_t size) { return (size + KRAKEN_PAGE - 1) & -KRAKEN_PAGE; }

static struct kraken_module describe(const struct kraken_image *image) {
  struct kraken_module module = {
      .edge_count = (uint32_t)(image->pcs_end - image->pcs),
      .region_count = (uint32_t)(image->region_pcs_end - image->region_pcs),
  };
  module.has_regions = module.region_count > 0;
  for (uint32_t i = 0; !module.has_regions && i < module.edge_count; i++)
    module.region_count += image->pcs[i].is_function_entry & 1;
  return module;
}

// This returns the module's row in the channel, after appending it if it is not there.
static uint32_t place(struct kraken_channel *channel, struct kraken_module module) {
  for (uint32_t i = 0; i < channel->module_count; i++) {
    const struct kraken_module *other = &channel->modules[i];
    if (bytes_equal(other->id, module.id, sizeof module.id) &&
        other->edge_count == module.edge_count && other->region_count == module.region_count)
      return i;
    module.first_edge = whole_pages(other->first_edge + other->edge_count);
    module.first_region = whole_pages(other->first_region + other->region_count);
  }
  if (channel->module_count == KRAKEN_MAX_MODULES ||
      module.first_edge + module.edge_count > KRAKEN_MAX_EDGES ||
      module.first_region + module.region_count > KRAKEN_MAX_REGIONS) {
    errno = E2BIG;
    server_fail("the target has too many instrumented modules or edges");
  }
  channel->modules[channel->module_count] = module;
  return channel->module_count++;
}

void images_copy_after_runs(struct images *images, uint8_t *from, uint8_t *to, size_t size) {
  bytes_fill(from, 0, size);
  images->copied[images->copied_count++] = (struct copied){from, to, size};
}

// This lays `shared` over the section, so that the target writes straight to it, even when it is
// killed.
static void share(struct images *images, struct kraken_section section, uint8_t *shared,
                  uint32_t count) {
  if (!section.padding) { // Other data shares its pages.
    images_copy_after_runs(images, section.start, shared, count);
    return;
  }
  size_t after = (size_t)(section.end - section.padding) - KRAKEN_PAGE;
  if (!after && (uintptr_t)section.start % KRAKEN_PAGE == 0 &&
      mremap(shared, 0, whole_pages(count), MREMAP_MAYMOVE | MREMAP_FIXED, section.start) !=
          MAP_FAILED)
    return;
  size_t before = count - after;
  images_copy_after_runs(images, section.start, shared, before);
  images_copy_after_runs(images, section.padding + KRAKEN_PAGE, shared + before, after);
}

static const struct kraken_module *register_module(struct engine *engine,
                                                   const struct kraken_image *image,
                                                   struct kraken_module described) {
  struct kraken_channel *channel = engine->dispatcher.channel;
  uint32_t row = place(channel, described);
  const struct kraken_module *module = &channel->modules[row];
  if (engine->knows_module[row]) // A plug-in that is opened during runs comes here in every child.
    return module;
  engine->knows_module[row] = true;
  coverage_add_module(&engine->coverage, module);
  search_add_target_tokens(&engine->search, image->tokens,
                           (size_t)(image->tokens_end - image->tokens));
  uint32_t region = module->first_region;
  for (uint32_t i = 0; !module->has_regions && i < module->edge_count; i++)
    if (image->pcs[i].is_function_entry & 1)
      coverage_add_function_region(&engine->coverage, module->first_edge + i, region++);
  return module;
}

void images_add(struct images *images, struct engine *engine, struct kraken_image *image) {
  // Clang gives no counter to a function that can only die, but the pass gives it a region.
  if ((image->pcs == image->pcs_end && image->region_pcs == image->region_pcs_end) ||
      images->count == COUNT_OF(images->items))
    return;
  struct kraken_module described = describe(image);
  struct object object;
  if (object_at((uintptr_t)image->counters.start, &object)) {
    object_path(&object, described.path);
    object_id(&object, described.id);
  }
  const struct kraken_module *module = register_module(engine, image, described);

  struct coverage *coverage = &engine->coverage;
  if (module->edge_count)
    share(images, image->counters, coverage->counters + module->first_edge, module->edge_count);
  if (module->has_regions)
    share(images, image->regions, coverage->region_flags + module->first_region,
          module->region_count);
  images->items[images->count++] = image;
  *image->gate = images->is_tracing;
}

const struct kraken_module *images_add_source(struct engine *engine,
                                              const struct kraken_image *image, const char *path,
                                              const uint8_t id[KRAKEN_ID_BYTES]) {
  struct kraken_module described = describe(image);
  bytes_move(described.path, path, min_u32(bytes_of_string(path).size, KRAKEN_PATH_BYTES - 1));
  bytes_move(described.id, id, KRAKEN_ID_BYTES);
  return register_module(engine, image, described);
}

uint8_t *images_add_extras(struct engine *engine, uint32_t count) {
  struct kraken_channel *channel = engine->dispatcher.channel;
  uint32_t row = place(channel, (struct kraken_module){.edge_count = count});
  if (!engine->knows_module[row])
    coverage_add_module(&engine->coverage, &channel->modules[row]);
  engine->knows_module[row] = true;
  return engine->coverage.counters + channel->modules[row].first_edge;
}

static struct function function_at(const struct kraken_image *image, const struct kraken_pc *pcs) {
  struct kraken_section section = image->counters;
  uint32_t count = 1;
  while (pcs + count < image->pcs_end && !(pcs[count].is_function_entry & 1))
    count++;
  // The last counters may lie beyond the padding.
  uint8_t *from_end = section.end - (image->pcs_end - pcs);
  bool is_beyond = section.padding && from_end >= section.padding + KRAKEN_PAGE;
  return (struct function){pcs, is_beyond ? from_end : section.start + (pcs - image->pcs), count};
}

struct function images_function(const struct images *images, uintptr_t start) {
  for (uint32_t i = 0; i < images->count; i++)
    for (const struct kraken_pc *pc = images->items[i]->pcs; pc < images->items[i]->pcs_end; pc++)
      if (pc->address == start && pc->is_function_entry & 1)
        return function_at(images->items[i], pc);
  return (struct function){0};
}

bool images_have_function(const struct images *images, uintptr_t start) {
  for (uint32_t i = 0; i < images->count; i++) {
    const struct kraken_image *image = images->items[i];
    for (const uintptr_t *pc = image->region_pcs; pc < image->region_pcs_end; pc++)
      if (*pc == start)
        return true;
  }
  return images_function(images, start).edge_count;
}

uintptr_t images_function_before(const struct images *images, uintptr_t address) {
  uintptr_t start = 0;
  for (uint32_t i = 0; i < images->count; i++)
    for (const struct kraken_pc *pc = images->items[i]->pcs; pc < images->items[i]->pcs_end; pc++)
      if (pc->is_function_entry & 1 && pc->address <= address && pc->address > start)
        start = pc->address;
  return start;
}

void images_copy_counters(struct images *images) {
  for (uint32_t i = 0; i < images->copied_count; i++) {
    struct copied part = images->copied[i];
    bytes_move(part.to, part.from, part.size);
    bytes_fill(part.from, 0, part.size);
  }
}
