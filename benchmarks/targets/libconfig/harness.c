/* Parse a configuration, read each of its settings, and write it out again. */
#include <libconfig.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void visit(config_setting_t *setting) {
  config_setting_get_int(setting);
  config_setting_get_int64(setting);
  config_setting_get_float(setting);
  config_setting_get_bool(setting);
  config_setting_get_string(setting);
  for (int i = 0; i < config_setting_length(setting); i++) {
    config_setting_t *child = config_setting_get_elem(setting, (unsigned)i);
    if (config_setting_name(child))
      config_setting_lookup(setting, config_setting_name(child));
    visit(child);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup(size ? (const char *)data : "", size), *written = NULL;
  if (!text)
    return 0;
  config_t config;
  config_init(&config);
  config_set_auto_convert(&config, 1);
  /* No path can lead through a device, so @include never opens a file. */
  config_set_include_dir(&config, "/dev/null");
  FILE *out;
  if (config_read_string(&config, text) && (out = open_memstream(&written, &size))) {
    visit(config_root_setting(&config));
    config_write(&config, out);
    fclose(out);
  }
  config_destroy(&config);
  free(written);
  free(text);
  return 0;
}
