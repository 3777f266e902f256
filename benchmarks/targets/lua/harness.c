/* Compile Lua source text. Nothing is executed and bytecode input is refused. */
#include <lauxlib.h>
#include <stdint.h>
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  lua_State *L = luaL_newstate();
  if (!L)
    return 0;
  luaL_loadbufferx(L, (const char *)data, size, "=in", "t");
  lua_close(L);
  return 0;
}
