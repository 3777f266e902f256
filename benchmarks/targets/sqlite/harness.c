/* Run SQL on a fresh in-memory database: bounded work, no ATTACH, no PRAGMA. */
#include <sqlite3.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
static int tick(void *left) { return --*(int *)left < 0; }
static int allow(void *u, int op, const char *a, const char *b, const char *c, const char *d) {
  (void)u, (void)a, (void)b, (void)c, (void)d;
  return op == SQLITE_ATTACH || op == SQLITE_PRAGMA ? SQLITE_DENY : SQLITE_OK;
}
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sqlite3 *db = NULL;
  int left = 100;
  char *sql = malloc(size + 1);
  if (!sql)
    return 0;
  memcpy(sql, data, size);
  sql[size] = 0;
  sqlite3_randomness(0, NULL); /* same random() sequence for every input */
  sqlite3_hard_heap_limit64(64 << 20);
  if (sqlite3_open(":memory:", &db) == SQLITE_OK) {
    sqlite3_limit(db, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, 50000);
    sqlite3_set_authorizer(db, allow, NULL);
    sqlite3_progress_handler(db, 100, tick, &left);
    sqlite3_exec(db, sql, NULL, NULL, NULL);
  }
  sqlite3_close(db);
  free(sql);
  return 0;
}
