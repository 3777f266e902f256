#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <memory>

#include "json/json.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::unique_ptr<Json::CharReader> reader(Json::CharReaderBuilder().newCharReader());
  Json::Value value;
  try {
    reader->parse((const char *)data, (const char *)data + size, &value, nullptr);
  } catch (const Json::Exception &) {
  }
  return 0;
}
